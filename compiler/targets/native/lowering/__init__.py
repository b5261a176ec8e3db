"""From kernels to the LLVM dialect, for a real processor."""
