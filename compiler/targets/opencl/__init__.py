"""OpenCL C kernels, and the commands that launch them."""
