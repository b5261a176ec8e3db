"""Native code for x86-64 and AArch64, through LLVM's own back end."""
