"""Builds the core as native code, through llvmlite."""
