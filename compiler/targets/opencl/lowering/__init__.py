"""The lowering for OpenCL devices: the same kernels, as OpenCL C."""
