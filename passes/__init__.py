"""The passes, from a tensor graph down to the LLVM dialect."""
