"""What the targets share whose machine code comes from LLVM's own back ends."""
