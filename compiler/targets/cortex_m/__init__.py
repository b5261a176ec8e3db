"""Arm Cortex-M, with Helium or with the DSP extension."""
