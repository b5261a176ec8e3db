"""Trains NNL networks. The forward pass, the backward pass and the update are one program."""

from rowcast.training.loop import Training, train
from rowcast.training.recipe import TrainingError

__all__ = ["Training", "TrainingError", "train"]
