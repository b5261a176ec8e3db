"""The measure of error that `--max-error`, `verify` and `compare` share.

An element's error is a share of the tensor's largest magnitude. A mask such as -1e9 would hide
every error beside it, so it takes no part in that scale, and is measured against itself.
"""

import numpy as np

from rowcast.dialects.types import Array

# Masks in use run from Swin's -100 to the lowest float. A round number is one if it is this many
# times as large as the data. Any negative number is one from the wider gap on, as masks get scaled.
_SMALLEST_MASK, _GAP, _WIDE_GAP = 90, 10, 300
_LARGER_THAN_ANY_DATA = 1e30
_SMALLEST_POWER_OF_TWO = 2**15
# What stands beside masks may be no more than the rounding error of a zero.
_LEAST_SCALE_BESIDE_MASKS = 1e-3


def masks_in(values: Array) -> Array:
    """Which elements are masks: far above all the others, and negative or a round number."""
    sizes = np.abs(np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0))
    is_data = (sizes < _SMALLEST_MASK) & np.isfinite(values)
    large = np.sort(sizes[sizes >= _SMALLEST_MASK])
    lower = np.append(sizes[is_data].max(initial=1) if is_data.any() else np.inf, large)[:-1]
    for gap in np.flatnonzero(large / _GAP > lower) if values.dtype.kind == "f" else ():
        above: Array = sizes >= large[gap]
        is_far_below = values[above] / _WIDE_GAP < -lower[gap]
        if (is_far_below | _is_round(sizes[above], lower[gap])).all():
            return above
    return np.zeros(values.shape, bool)


def _is_round(sizes: Array, data: float) -> Array:
    """Whether each is a number such as 9999, 65504 or 1e9, with data of some size added to it."""
    capped = np.minimum(sizes, _LARGER_THAN_ANY_DATA)
    tens, twos = 10 ** np.rint(np.log10(capped)), 2 ** np.rint(np.log2(capped))
    slack = np.maximum(data, capped / 1000)
    is_power_of_two = (np.abs(capped - twos) <= slack) & (twos >= _SMALLEST_POWER_OF_TWO)
    return np.asarray((np.abs(capped - tens) <= slack) | is_power_of_two)


def scales_of(values: Array) -> Array:
    """For each element, the magnitude of which its error is a share."""
    sizes, masks = np.abs(values.astype(np.float64)), masks_in(values)
    least = _LEAST_SCALE_BESIDE_MASKS if masks.any() else 0
    largest = sizes[np.isfinite(sizes) & ~masks].max(initial=least)
    return np.where(masks, sizes, largest or 1)


def relative_errors(got: Array, want: Array) -> Array:
    """A NaN or an infinity is right where the same is expected, and else infinitely wrong."""
    scales, got, want = scales_of(want), got.astype(np.float64), want.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        agree = (got == want) | (np.isnan(got) & np.isnan(want))
        shares = np.nan_to_num(np.abs(got - want) / scales, nan=np.inf, posinf=np.inf)
    return np.where(agree, 0, shares)
