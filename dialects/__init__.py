"""The MLIR dialects: `dsp` on tensors, `dspk` on buffers and `dspv` on registers."""
