"""Operations that several front ends need, written in terms of the `dsp` builder."""
