"""From `dspk` and `dspv` to the LLVM dialect, and out to LLVM IR."""
