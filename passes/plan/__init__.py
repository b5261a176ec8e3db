"""A program of kernels as plain data: the form in which passes work on the `dspk` dialect."""
