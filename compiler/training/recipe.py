"""How a network is to be trained."""

import math
import numbers
from dataclasses import dataclass

from rowcast.options import OptionError
from rowcast.support.errors import RowcastError

OPTIMIZERS = {"adam": 0.001, "sgd": 0.01}
"""Each with its usual learning rate."""
LOSSES = ("squared-error", "cross-entropy", "network")


class TrainingError(RowcastError):
    """Training cannot start, or cannot go on."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The keywords of `rowcast.train`, beside those of `rowcast.compile`."""

    epochs: int = 10
    batch_size: int = 32
    optimizer: str = "adam"
    learning_rate: float | None = None
    momentum: float = 0.9
    """Of SGD, or the decay of Adam's first moment."""
    loss: str | None = None
    """None takes cross-entropy for class labels, and else squared error."""
    seed: int = 0

    @property
    def rate(self) -> float:
        return OPTIMIZERS[self.optimizer] if self.learning_rate is None else self.learning_rate

    def __post_init__(self) -> None:
        for name, least in {"epochs": 1, "batch_size": 1, "seed": 0}.items():
            value = getattr(self, name)
            is_whole = isinstance(value, numbers.Integral)
            self._expect(name, is_whole and value >= least, f"a whole number of {least} or more")
        self._expect("optimizer", self.optimizer in list(OPTIMIZERS), " or ".join(OPTIMIZERS))
        self._expect("loss", self.loss in (None, *LOSSES), " or ".join(LOSSES))
        is_rate = isinstance(self.rate, numbers.Real) and 0 < self.rate < math.inf
        self._expect("learning_rate", is_rate, "a number above 0")
        is_decay = isinstance(self.momentum, numbers.Real) and 0 <= self.momentum < 1
        self._expect("momentum", is_decay, "at least 0 and below 1")

    def _expect(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise OptionError(f"{name} must be {expected}, not {getattr(self, name)!r}")
