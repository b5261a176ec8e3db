"""Any chain of moves on a formula must visit the elements that NumPy's does."""

import numpy as np
import pytest

from rowcast.passes.kernels.lazy_tensor import viewing
from rowcast.passes.plan.steps import View, constant_buffer


def viewed(array):
    return viewing(View(constant_buffer(array)), array.dtype, array.shape)


def random_move(rng, formula, array):
    dim = int(rng.integers(array.ndim))
    match rng.integers(5):
        case 0:
            order = rng.permutation(array.ndim).tolist()
            return formula.transposed(order), array.transpose(order)
        case 1:
            first = int(rng.choice([n for n in range(1, array.size + 1) if array.size % n == 0]))
            shape = [first, array.size // first]
            return formula.reshaped(shape), array.reshape(shape)
        case 2:
            return formula.reversed([dim]), np.flip(array, dim)
        case 3:
            shape = (2, *array.shape)
            return formula.broadcast(shape, range(1, len(shape))), np.broadcast_to(array, shape)
    start, step = (
        int(rng.integers(array.shape[dim])) * int(rng.integers(2)),
        int(rng.integers(1, 4)),
    )
    kept = np.arange(start, array.shape[dim], step)
    return formula.sliced(dim, start, len(kept), step), array.take(kept, dim)


@pytest.mark.parametrize("seed", range(4))
def test_moves_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    folded = 0
    for _ in range(100):
        array = np.arange(144, dtype=np.int32).reshape(4, 6, 6)
        formula = viewed(array)
        for _ in range(6):
            moved, array = random_move(rng, formula, array)
            folded += moved is not None
            formula = moved or viewed(array)
            np.testing.assert_array_equal(formula.array(), array)
    assert folded > 450


def test_flattening_a_transposed_tensor_needs_no_copy():
    array = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    flat = viewed(array).transposed([2, 0, 1]).reshaped([24])
    assert flat.axes == (4, 2, 3)
    assert flat.leaves[0].strides == (1, 12, 4)
