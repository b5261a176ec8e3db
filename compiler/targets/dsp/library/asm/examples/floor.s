# An example of a routine of your own: rowcast compile model.onnx --library --routine floor.s
#
# Its name says which op it stands for, and on which type.

.include "lanewise.inc"

.macro round_down
    .rept 4, j
        { vfloor.40 v(Z + j), v(X + j); refill j }
    .endr
.endm

operands VECTOR
lanewise floor_f32, nothing, round_down
