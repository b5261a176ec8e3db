"""Recipes for numbers at the ends of their types: subnormals, 64-bit integers and float64."""

import numpy as np
from onnx import TensorProto

from tests.fuzz.recipes import F32, recipe

LARGE_FACTORS = [1_000_003, 2**31 - 1, 2**32 + 1, 0x5851F42D4C957F2D, -(2**45) - 7]
MODULI = [3, 101, 2**16, 2**31 + 11, 10**12 + 39]


@recipe(1)
def subnormal_quotient(draft):
    """Both operands are scaled into the subnormal range, where they round in one way only."""
    value = draft.pick(exact=True)
    tiny = draft.weight(2.0 ** -draft.between(126, 135), F32)
    divisor = draft.leaf(np.abs(draft.array(value.shape[-1:])) + F32(0.5), run_time=0.7)
    top, bottom = (draft.add("Mul", each, tiny, exact=True) for each in (value, divisor))
    return [top, draft.add("Div", top, bottom)]


@recipe(2)
def hashed(draft):
    """A crossed feature: ids are mixed in 64 bits, and then reduced to a bucket."""
    value = draft.pick(draft.choose([np.int64, np.int64, np.int32]), exact=True)
    value = draft.add("Cast", value, to=TensorProto.INT64, exact=True)
    factor = draft.leaf(np.asarray(draft.choose(LARGE_FACTORS)))
    mixed = draft.add("Mul", value, factor, exact=True)
    operator = draft.choose(["Add", "Sub", "BitwiseXor"])
    mixed = draft.add(operator, mixed, draft.partner(value, exact=True), exact=True)
    modulus = draft.leaf(np.asarray(draft.choose(MODULI)))
    return [mixed, draft.add(draft.choose(["Mod", "Mod", "Div"]), mixed, modulus, exact=True)]


@recipe(1)
def shift(draft):
    value = draft.pick(np.int64, exact=True)
    bits = draft.add("Cast", value, to=TensorProto.UINT64, exact=True)
    counts = draft.leaf(draft.rng.integers(0, 64, value.shape[-1:]).astype(np.uint64))
    direction = draft.choose(["LEFT", "RIGHT"])
    shifted = draft.add("BitShift", bits, counts, direction=direction, exact=True)
    return draft.add("Cast", shifted, to=TensorProto.INT64, exact=True)


@recipe(2)
def double(draft):
    """Only arithmetic that IEEE 754 rounds in one way, so that float64 results must be equal."""
    value = draft.pick(draft.choose([np.float64, np.float64, np.int64, F32]), exact=True)
    value = draft.add("Cast", value, to=TensorProto.DOUBLE, exact=True)
    operands = [value, draft.partner(value, exact=True)][:: draft.choose([1, -1])]
    operator = draft.choose(["Add", "Sub", "Mul", "Div", "Max", "Less"])
    result = draft.add(operator, *operands, exact=True)
    if operator == "Less" or draft.chance(0.6):
        return result
    return draft.add(draft.choose(["Floor", "Ceil", "Round"]), result, exact=True)
