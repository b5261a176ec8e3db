"""Which instructions compute each primitive `dsp` op.

Every value sits in a 32-bit lane: narrow integers extended, fp16 as the fp32 of the same value,
and booleans as masks. The rules are written against an `issue` function, so that the code
generator, the scalar code of -O0 and the cost model all run the same ones.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Generic, Protocol, TypeVar

import numpy as np

from rowcast.dialects.types import I32, DType
from rowcast.passes.kernels.body import Body, Node, lane_type
from rowcast.passes.kernels.nest import Nest

T = TypeVar("T")

_SIGN, _ALL = -(2**31), -1

_FLOAT_ONLY = {
    "floor": "vfloor.40",
    "ceil": "vceil.40",
    "round_nearest_even": "vround.40",
    "reciprocal_estimate": "vrecip.40",
    "rsqrt_estimate": "vrsqrt.40",
}
_ON_MASKS = {
    "and": "mand",
    "minimum": "mand",
    "multiply": "mand",
    "or": "mor",
    "maximum": "mor",
    "add": "mor",
    "xor": "mxor",
    "not": "mnot",
}
_KEEP_THEIR_RANGE = {"maximum", "minimum", "select", "and", "or", "xor", "floor", "ceil"}
_DOTS = {"int8.int8": "vfmac.10", "uint8.int8": "vfmac.10.us", "uint8.uint8": "vfmac.10.uu"}


class Issue(Protocol[T]):
    def __call__(self, name: str, *operands: T | int) -> T: ...


def suffix(dtype: DType) -> str:
    """How instructions that order or convert values name this type in a lane."""
    return "40" if dtype.kind == "f" else "u32" if dtype == np.uint32 else "32"


def narrow_suffix(dtype: DType) -> str:
    """How `vwiden` and `vnarrow` name a type of fewer than 32 bits."""
    return "20" if dtype.kind == "f" else f"{'s' if dtype.kind == 'i' else 'u'}{8 * dtype.itemsize}"


def with_fused_negations(nest: Nest) -> Nest:
    """Turn `fma(-a, b, c)` into `fms(a, b, c)`, which is one instruction."""
    body = Body()

    def place(node: Node) -> int:
        if node.op == "fma" and node.dtype.kind == "f":
            for factor, other in (node.args[:2], node.args[1::-1]):
                if body.nodes[factor].op == "negate":
                    args = (*body.nodes[factor].args, other, node.args[2])
                    return body.add(Node("fms", args, node.dtype))
        return body.add(node)

    return replace(nest, body=body.finish(body.extend(nest.body, place)))


class Arithmetic(Generic[T]):
    def __init__(self, issue: Issue[T]) -> None:
        self.issue = issue

    def splat(self, bits: int) -> T:
        return self.issue("vsplat.32", bits)

    def constant(self, value: np.generic) -> T:
        if value.dtype.kind == "b":
            return self.issue("mfirst", 2**30 if value else 0)
        return self.splat(int(value.astype(lane_type(value.dtype)).view(I32)))

    def to_mask(self, lanes: T) -> T:
        return self.issue("vcmp.ne.32", lanes, self.splat(0))

    def from_mask(self, mask: T, dtype: DType = I32) -> T:
        return self.issue("vsel", mask, self.constant(dtype.type(1)), self.splat(0))

    def apply(self, node: Node, types: Sequence[DType], args: Sequence[T], last: bool = False) -> T:
        """Compute a node. `last` says that a store comes next, which rounds and saturates."""
        if node.op == "compare":
            return self._compare(str(node.detail), types[0], *args)
        if node.op in ("convert", "narrow"):
            return self._convert(args[0], types[0], node.dtype, last)
        if node.dtype.kind == "b":
            return self._on_masks(node.op, args)
        if node.op == "select":
            return self.issue("vsel", *args)
        result = self.combine(node.op, node.dtype, *args)
        if node.op in _KEEP_THEIR_RANGE or (last and node.dtype.kind == "f"):
            return result
        return self._wrap(result, node.dtype)

    def multiply_add(self, dtype: DType, total: T, left: T, right: T) -> T:
        if dtype.kind == "f":
            return self.issue("vfmac.40", total, left, right)
        return self.issue("vadd.32", total, self.issue("vmul.32", left, right))

    def dot_add(self, elements: str, total: T, left: T, right: T) -> T:
        """Add the products of the narrow elements of two words, into one register."""
        return self.issue(_DOTS.get(elements, "vfmac.20.o"), total, left, right)

    def combine(self, op: str, dtype: DType, *args: T) -> T:
        """An arithmetic op on whole lanes, whatever the width of `dtype`."""
        issue, is_float = self.issue, dtype.kind == "f"
        match op:
            case "add" | "subtract":
                return issue(f"v{op[:3]}.{'40' if is_float else '32'}", *args)
            case "multiply":
                return issue("vfmul.40" if is_float else "vmul.32", *args)
            case "fma":
                return self.multiply_add(dtype, args[2], args[0], args[1])
            case "fms":
                return issue("vfmsb.40", args[2], args[0], args[1])
            case "multiply_high":
                return issue("vmulh.32", *args)
            case "maximum" | "minimum":
                return issue(f"v{op[:3]}.{suffix(dtype)}", *args)
            case "negate" if is_float:
                return issue("vxor", args[0], self.splat(_SIGN))
            case "negate":
                return issue("vsub.32", self.splat(0), args[0])
            case "abs" if is_float:
                return issue("vand", args[0], self.splat(~_SIGN))
            case "abs" if dtype.kind == "i":
                return issue("vmax.32", args[0], self.combine("negate", dtype, *args))
            case "abs" | "bitcast_convert":
                return args[0]
            case "and" | "or" | "xor":
                return issue(f"v{op}", *args)
            case "not":
                return issue("vxor", args[0], self.splat(_ALL))
            case "shift_left":
                return issue("vshl.32", *args)
            case "shift_right_logical":
                return issue("vshr.u32", self._read_as("u", args[0], dtype), args[1])
            case "shift_right_arithmetic":
                return issue("vshr.32", self._read_as("i", args[0], dtype), args[1])
        return issue(_FLOAT_ONLY[op], *args) if is_float else args[0]

    def _on_masks(self, op: str, args: Sequence[T]) -> T:
        if op != "select":
            return self.issue(_ON_MASKS[op], *args)
        choice, chosen, other = args
        differ = self.issue("mxor", chosen, other)
        return self.issue("mxor", other, self.issue("mand", choice, differ))

    def _compare(self, direction: str, dtype: DType, left: T, right: T) -> T:
        if dtype.kind == "b":
            left, right = self.from_mask(left), self.from_mask(right)
        if direction in ("GT", "GE"):
            direction, left, right = "L" + direction[1], right, left
        kind = suffix(dtype) if direction[0] == "L" else suffix(dtype).removeprefix("u")
        return self.issue(f"vcmp.{direction.lower()}.{kind}", left, right)

    def _convert(self, value: T, source: DType, target: DType, last: bool) -> T:
        if source == target:
            return value
        if source.kind == "b":
            return self.from_mask(value, target)
        if target.kind == "b":
            return self._compare("NE", source, value, self.splat(0))
        if target.kind == "f":
            if source.kind != "f":
                value = self.issue(f"vcvt.40.{suffix(source)}", value)
            return value if last else self._wrap(value, target)
        if source.kind != "f":
            return value if np.can_cast(source, target) else self._wrap(value, target)
        value = self.issue(f"vcvt.{suffix(target)}.40", value)
        if last or target.itemsize == 4:
            return value
        limits = np.iinfo(target)
        value = self.issue("vmax.32", value, self.splat(limits.min))
        return self.issue("vmin.32", value, self.splat(limits.max))

    def _read_as(self, kind: str, value: T, dtype: DType) -> T:
        """The same bits, extended as those of a signed or an unsigned integer."""
        other = np.dtype(f"{kind}{dtype.itemsize}")
        return value if other == dtype else self._wrap(value, other)

    def _wrap(self, value: T, dtype: DType) -> T:
        """Bring a lane back into the values of a narrow type."""
        if dtype.itemsize == 4:
            return value
        if dtype.kind == "f":
            return self.issue("vwiden.20", self.issue("vnarrow.20", value))
        if dtype.kind == "u":
            return self.issue("vand", value, self.splat(np.iinfo(dtype).max))
        spare = self.splat(32 - 8 * dtype.itemsize)
        return self.issue("vshr.32", self.issue("vshl.32", value, spare), spare)
