"""Instruction selection: from LLVM IR to machine IR."""
