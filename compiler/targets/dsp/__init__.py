"""The simulated DSP: its lowering, its own back end and its handwritten library."""
