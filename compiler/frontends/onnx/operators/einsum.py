"""Einsum, as products of two operands at a time, from left to right."""

import string
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.onnx.node import Node, operator


@dataclass(frozen=True)
class _Factor:
    """A tensor, with one label for each of its axes."""

    tensor: Tensor
    labels: str

    def axes(self, labels: Iterable[str]) -> list[int]:
        """The axes of those of `labels` that it has."""
        return [self.labels.index(label) for label in labels if label in self.labels]

    def extents(self, labels: Iterable[str]) -> list[int]:
        return [self.tensor.shape[axis] for axis in self.axes(labels)]

    def spread(self, extents: dict[str, int]) -> Tensor:
        """Broadcast along the labels that have an extent here."""
        own = zip(self.labels, self.tensor.shape, strict=True)
        return b.broadcast_to(self.tensor, [extents.get(label, size) for label, size in own])

    def keeping(self, needed: str) -> "_Factor":
        """Summed over all other labels."""
        others = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = "".join(label for label in self.labels if label in needed)
        return _Factor(self.tensor.sum(others), kept)

    def arranged(self, labels: str) -> Tensor:
        """In the order of `labels`, with an axis of 1 for each that it lacks."""
        missing = [axis for axis, label in enumerate(labels) if label not in self.labels]
        return b.expand_dims(b.transpose(self.tensor, self.axes(labels)), missing)


@operator("Einsum", in_fp32=True)
def einsum(node: Node, *operands: Tensor) -> Tensor:
    terms, wanted = _parse_equation(node["equation"], [x.ndim for x in operands])
    product, *pending = map(_without_unit_axes, map(_diagonal, operands, terms))
    while pending:
        factor = pending.pop(0)
        needed = wanted + "".join(later.labels for later in pending)
        left = product.keeping(needed + factor.labels)
        right = factor.keeping(needed + product.labels)
        product = _contracted(left, right, needed)
    return product.keeping(wanted).arranged(wanted)


def _parse_equation(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """One label for each axis of each operand and of the result. Digits stand for `...`."""
    sources, arrow, result = equation.replace(" ", "").partition("->")
    terms, widest = [], 0
    for term, rank in zip(sources.split(","), ranks, strict=True):
        hidden = rank - len(term.replace("...", ""))
        terms.append(term.replace("...", string.digits[: max(hidden, 0)][::-1]))
        widest = max(widest, hidden)
        if len(terms[-1]) != rank or not (terms[-1].isalnum() or rank == 0):
            b.refuse(f"the term {term!r} of {equation!r} does not fit an operand of rank {rank}")
    if not arrow:
        counts = Counter(filter(str.isalpha, sources))
        result = "..." + "".join(sorted(label for label, count in counts.items() if count == 1))
    wanted = result.replace("...", string.digits[:widest][::-1])
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set("".join(terms)):
        b.refuse(f"the result of {equation!r} repeats a label, or has one that no operand has")
    return terms, wanted


def _diagonal(x: Tensor, term: str) -> _Factor:
    """Reads the diagonal wherever a label repeats."""
    for label in dict.fromkeys(term):
        while term.count(label) > 1:
            first, last = term.index(label), term.rindex(label)
            others = [axis for axis in range(x.ndim) if axis not in (first, last)]
            size, square = x.shape[first], x.transpose(*others, first, last)
            x = square.reshape(*square.shape[:-2], size * size)[..., :: size + 1]
            term = "".join(term[axis] for axis in others) + label
    return _Factor(x, term)


def _without_unit_axes(factor: _Factor) -> _Factor:
    """An axis of 1 broadcasts, so it is as if the operand did not have it."""
    sizes = zip(factor.labels, factor.tensor.shape, strict=True)
    return _Factor(b.squeeze(factor.tensor), "".join(label for label, size in sizes if size != 1))


def _contracted(left: _Factor, right: _Factor, needed: str) -> _Factor:
    shared = [label for label in left.labels if label in right.labels]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    free = [label for label in left.labels + right.labels if label not in shared]
    labels = "".join(batch + free)
    if not inner:
        return _Factor(left.arranged(labels) * right.arranged(labels), labels)
    contracting = left.axes(inner), right.axes(inner)
    batching = left.axes(batch), right.axes(batch)
    # A bounded size may turn out to be 1, and so broadcast.
    summed = b.broadcast_shapes(left.extents(inner), right.extents(inner))
    extents = dict(zip(inner, summed, strict=True))
    product = b.dot_general(left.spread(extents), right.spread(extents), contracting, batching)
    return _Factor(product, labels)
