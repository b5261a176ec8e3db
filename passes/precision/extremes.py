"""Predicts how large a quantity may become on inputs that have not been seen."""

import math

import numpy as np
from numpy.typing import ArrayLike

HORIZON = 1000
"""The number of further samples that a prediction covers."""
_STANDARD_ERRORS = 1.5
"""By how much the fitted tail is lengthened, as few samples may well show too short a one."""


def expected_peak(observations: ArrayLike) -> float:
    """From one observation for each sample, by fitting an exponential tail to the top quarter.

    A hard limit that all of those reach stays as it is.
    """
    ordered = np.sort(np.asarray(observations, np.float64))[::-1]
    count = min(max(len(ordered) // 4, 4), len(ordered) - 1)
    if count < 1 or math.isinf(ordered[0]):
        return float(ordered[0])
    threshold = ordered[count]
    excess = np.mean(ordered[:count] - threshold) * (1 + _STANDARD_ERRORS / math.sqrt(count))
    return float(max(ordered[0], threshold + excess * math.log(HORIZON * count / len(ordered))))
