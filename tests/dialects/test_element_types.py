import numpy as np
import pytest

from rowcast.dialects import build as b
from rowcast.dialects.types import ElementType, ShapeError, TensorType


def test_a_width_in_bits_gives_the_size():
    sizes = {str(each): TensorType((3, 3), each).nbytes for each in ElementType}
    assert (sizes["i4"], sizes["i1"], sizes["i8"], sizes["f16"], sizes["ui64"]) == (5, 9, 9, 18, 72)


def test_the_first_element_takes_the_low_bits():
    assert ElementType.I4.pack(np.int8([1, -2, -8, 7])).tolist() == [0xE1, 0x78]


def test_a_constant_must_fit_its_type():
    with b.Graph(), pytest.raises(ShapeError):
        b.constant(np.int8([8]), ElementType.I4)
