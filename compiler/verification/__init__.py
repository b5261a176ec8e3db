"""Compares what rowcast computes with what the model's own framework does."""
