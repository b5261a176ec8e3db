"""The lowering for a real processor: the DSP's kernels, at another vector width and with caches."""
