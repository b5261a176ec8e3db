"""The parameter records of the assembly routines, one module for each frame in asm/."""
