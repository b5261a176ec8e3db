"""Qualcomm Hexagon, with integer HVX."""
