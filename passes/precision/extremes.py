"""Predicts how large a quantity may become on inputs that have not been seen."""

import math

import numpy as np
from numpy.typing import ArrayLike

HORIZON = 1000
"""The number of further samples that a prediction covers."""


def expected_peak(observations: ArrayLike) -> float:
    """From one magnitude for each sample, by fitting a power law to the top quarter.

    This is Weissman's estimator. It overshoots on light tails, and leaves a hard limit as it is.
    """
    ordered = np.sort(np.asarray(observations, np.float64))[::-1]
    count = min(max(len(ordered) // 4, 4), int(np.count_nonzero(ordered)) - 1)
    if count < 1 or math.isinf(ordered[0]):
        return float(ordered[0])
    threshold = ordered[count]
    tail_index = np.log(ordered[:count] / threshold).mean()
    with np.errstate(over="ignore"):
        return float(max(ordered[0], threshold * (HORIZON * count / len(ordered)) ** tail_index))
