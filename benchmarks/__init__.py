"""Measurements behind the figures in docs/. `python -m benchmarks` runs them."""
