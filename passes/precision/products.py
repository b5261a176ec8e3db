"""The products whose precision can be chosen, and the names that users know them by."""

import difflib
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op
from rowcast.dialects.types import Array
from rowcast.passes.graph.match import PRODUCTS
from rowcast.passes.graph.weights import weight_axes
from rowcast.support.errors import ModelError
from rowcast.support.precisions import Precision


@dataclass(frozen=True)
class Product:
    """A floating-point `dot_general` or `convolution`."""

    op: Op
    layer: str
    name: str
    """The layer's name, with `#2`, `#3` and so on for its later products."""

    def weights(self, side: int) -> Array | None:
        return read.constant_of(self.op.operands[side])

    def channel_axis(self, side: int) -> int | None:
        """The axis of an operand that may have a scale for each element: a contracted one."""
        if self.weights(1 - side) is None:
            return None
        return self.contracted_axis(side)

    def contracted_axis(self, side: int) -> int | None:
        """The last of the axes that pair up one to one with the other operand's."""
        if self.op.name == "dsp.convolution":
            *spatial, features = read.shape_of(self.op.result)
            groups = read.attribute(self.op, "groups")
            if groups == 1:
                return len(spatial) - side
            return len(spatial) if self.is_depthwise and groups == features else None
        axes = self.summed_axes(side)
        return axes[-1] if axes else None

    def summed_axes(self, side: int) -> tuple[int, ...]:
        if self.op.name == "dsp.dot_general":
            return tuple(read.attribute(self.op, ("lhs_contracting", "rhs_contracting")[side]))
        kept = weight_axes(self.op, side).values()
        rank = len(read.shape_of(self.op.operands[side]))
        return tuple(axis for axis in range(rank) if axis not in kept)

    def in_result(self, side: int, values: Tensor) -> Tensor:
        """From an operand's layout, with its summed axes of size 1, to the result's."""
        places = {axis: place for place, axis in weight_axes(self.op, side).items()}
        kept = build.squeeze(values, self.summed_axes(side))
        shape = read.shape_of(self.op.result)
        return build.broadcast_in_dim(kept, shape, [places[axis] for axis in sorted(places)])

    def replace(self, result: Tensor) -> None:
        """The op is left in place, unused."""
        value = build.value_of(result.astype(read.dtype_of(self.op.result)))
        self.op.result.replace_all_uses_with(value)

    @property
    def depth(self) -> int:
        """The number of terms in each sum."""
        lhs, rhs = map(read.shape_of, self.op.operands)
        if self.op.name == "dsp.convolution":
            return math.prod(rhs[:-1])
        return math.prod(lhs[axis] for axis in read.attribute(self.op, "lhs_contracting"))

    @property
    def macs_at_once(self) -> int:
        return self.depth * read.type_of(self.op.result).size

    @property
    def macs(self) -> int:
        """In one call of the model, over all trips of the loops around it."""
        count, parent = self.macs_at_once, self.op.parent
        while parent is not None:
            count *= read.trip_count(parent) if parent.name == "scf.for" else 1
            parent = parent.parent
        return count

    @property
    def is_depthwise(self) -> bool:
        is_grouped = self.op.name == "dsp.convolution" and read.attribute(self.op, "groups") > 1
        return is_grouped and read.shape_of(self.op.operands[1])[-2] == 1

    def gains_from(self, precision: Precision) -> bool:
        """The multiplier packs neighbours along a sum. Of a depthwise filter's taps, four bytes
        are worth putting into a word, and two halves are not."""
        if self.has_narrow_weights:
            return precision == Precision.INT8 and self.depth > 1
        return self.depth > 1 and (precision == Precision.INT8 or not self.is_depthwise)

    @property
    def has_narrow_weights(self) -> bool:
        return any(read.dtype_of(operand).kind == "i" for operand in self.op.operands)


def products_of(module: ir.Module) -> list[Product]:
    counts: Counter[str] = Counter()
    products = []
    for op in read.walk(module):
        if op.name in PRODUCTS and read.dtype_of(op.result).kind == "f":
            layer = read.layer_of(op) or "unnamed"
            counts[layer] += 1
            name = layer if counts[layer] == 1 else f"{layer}#{counts[layer]}"
            products.append(Product(op, layer, name))
    return products


def match_layers(
    products: Sequence[Product], patterns: Mapping[str, Precision]
) -> dict[str, Precision]:
    """The precision of each product that a pattern names. A later pattern wins over an earlier."""
    chosen: dict[str, Precision] = {}
    for pattern, precision in patterns.items():
        matched = [product for product in products if pattern in (product.name, product.layer)]
        matched = matched or [product for product in products if matches(product.layer, pattern)]
        if not matched:
            raise ModelError(_unknown_layer(pattern, [product.layer for product in products]))
        chosen |= {product.name: precision for product in matched}
    return chosen


def matches(layer: str, pattern: str) -> bool:
    """A glob matches a whole name, or whole parts of it between slashes."""
    return fnmatchcase(f"/{layer}/", f"*/{pattern.strip('/')}/*")


def _unknown_layer(pattern: str, layers: list[str]) -> str:
    distinct = list(dict.fromkeys(layers))
    start = f"--layer-precision: no layer with a product or a convolution matches {pattern!r}"
    if close := difflib.get_close_matches(pattern, distinct, n=1):
        return f"{start}; did you mean {close[0]!r}?"
    shown = ", ".join(map(repr, distinct[:12])) + (", ..." if len(distinct) > 12 else "")
    return f"{start}; those layers are {shown}" if distinct else f"{start}; the model has none"
