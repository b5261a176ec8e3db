"""LLVM IR: checking and tidying it with LLVM, then reading it into plain data."""
