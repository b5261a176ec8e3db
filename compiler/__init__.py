"""rowcast compiles trained neural networks for a vector DSP."""
