"""Matrix products and their relatives."""

import string
from collections import Counter

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F16, F32, DType
from rowcast.frontends.composites.indexing import take_along_axis
from rowcast.frontends.composites.ranking import argmax
from rowcast.frontends.onnx.dequantised import Dequantised, integer_matmul, transpose_keeping_codes
from rowcast.frontends.onnx.node import Node, operator


def sum_dtype(x: Tensor) -> DType:
    """The type in which products of x are summed."""
    return F32 if x.dtype == F16 else x.dtype


@operator("MatMul", can_overflow=True)
def matmul(_node: Node, left: Tensor, right: Tensor) -> Tensor:
    return _product(left, right)


@operator("Gemm", can_overflow=True)
def gemm(node: Node, left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
    if right.ndim != 2 or (left.ndim != 2 and node.version < 29):
        b.refuse(f"Gemm multiplies matrices, not {left.type} and {right.type}")
    left = _transposed(left) if node["transA"] and left.ndim > 1 else left
    right = _transposed(right) if node["transB"] else right
    result = _scaled(_product(left, right), node["alpha"])
    if addend is None or node["beta"] == 0:
        return result
    return result + b.broadcast_to(_scaled(addend.astype(result.dtype), node["beta"]), result.shape)


def _transposed(x: Tensor) -> Tensor:
    return transpose_keeping_codes(x, [*range(x.ndim - 2), -1, -2])


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else (x.astype(F32) * factor).astype(x.dtype)


def _product(left: Tensor, right: Tensor) -> Tensor:
    if (
        isinstance(left, Dequantised)
        and isinstance(right, Dequantised)
        and min(left.ndim, right.ndim) >= 2
        and left.is_uniform_along([-1])
        and right.is_uniform_along([-2])
    ):
        sums = integer_matmul(left.codes, left.zero, right.codes, right.zero)
        return sums.astype(F32) * (left.scale.astype(F32) * right.scale.astype(F32))
    return b.matmul(left, right, sum_dtype(left))


@operator("Einsum", in_fp32=True, can_overflow=True)
def einsum(node: Node, *operands: Tensor) -> Tensor:
    terms, wanted = _parse_equation(node["equation"], [x.ndim for x in operands])
    pending = [_diagonal(x, term) for x, term in zip(operands, terms, strict=True)]
    sizes = {label: 1 for term in terms for label in term}
    for x, term in pending:
        sizes |= {label: size for label, size in zip(term, x.shape, strict=True) if size != 1}
    # An axis of 1 broadcasts, so it is as if the operand did not have it.
    pending = [_without_unit_axes(x, term) for x, term in pending]

    x, term = pending.pop(0)
    while pending:
        y, other = pending.pop(0)
        needed = wanted + "".join(later for _, later in pending)
        x, term = _contracted(
            *_summed(x, term, needed + other), *_summed(y, other, needed + term), needed
        )
    x, term = _summed(x, term, wanted)
    ordered = b.transpose(x, [term.index(label) for label in wanted if label in term])
    return ordered.reshape([sizes[label] for label in wanted])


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
    return terms, result.replace("...", string.digits[:widest][::-1])


def _diagonal(x: Tensor, term: str) -> tuple[Tensor, str]:
    """Reads the diagonal wherever a label repeats."""
    for label in dict.fromkeys(term):
        while term.count(label) > 1:
            first, last = term.index(label), term.rindex(label)
            others = [axis for axis in range(x.ndim) if axis not in (first, last)]
            size, square = x.shape[first], x.transpose(*others, first, last)
            x = square.reshape(*square.shape[:-2], size * size)[..., :: size + 1]
            term = "".join(term[axis] for axis in others) + label
    return x, term


def _without_unit_axes(x: Tensor, term: str) -> tuple[Tensor, str]:
    kept = [label for label, size in zip(term, x.shape, strict=True) if size != 1]
    return b.squeeze(x), "".join(kept)


def _summed(x: Tensor, term: str, needed: str) -> tuple[Tensor, str]:
    axes = [axis for axis, label in enumerate(term) if label not in needed]
    return x.sum(axes), "".join(label for label in term if label in needed)


def _contracted(x: Tensor, left: str, y: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    batch = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label in right and label not in needed]
    free = [label for label in left + right if label not in batch + inner]
    term = "".join(batch + free)
    if not inner:
        x, y = (
            b.expand_dims(
                b.transpose(z, [own.index(label) for label in term if label in own]),
                [axis for axis, label in enumerate(term) if label not in own],
            )
            for z, own in [(x, left), (y, right)]
        )
        return x * y, term
    contracting, batching = (
        ([left.index(label) for label in labels], [right.index(label) for label in labels])
        for labels in (inner, batch)
    )
    return b.dot_general(x, y, contracting, batching), term


@operator("Det", in_fp32=True)
def determinant(_node: Node, x: Tensor) -> Tensor:
    """Gaussian elimination with partial pivoting, one column a step."""
    size = x.shape[-1]
    rows = b.iota((size, 1))

    def eliminate(step: Tensor, carried: list[Tensor]) -> list[Tensor]:
        matrix, product = carried
        column = b.dynamic_slice(matrix, step, 1, -1)
        best = argmax(b.where(rows >= step, abs(column), -1), -2, keepdims=True)
        order = b.where(rows == step, best, b.where(rows == best, step, rows))
        matrix = take_along_axis(matrix, b.broadcast_to(order, x.shape), -2)
        row = b.dynamic_slice(matrix, step, 1, -2)
        pivot = b.dynamic_slice(row, step, 1, -1)
        factors = b.where(
            (rows > step) & (pivot != 0), b.dynamic_slice(matrix, step, 1, -1) / pivot, 0
        )
        return [matrix - factors * row, product * b.where(best == step, pivot, -pivot)]

    _, product = b.for_loop(size, eliminate, [x, b.full((*x.shape[:-2], 1, 1), 1.0)])
    return product.reshape(x.shape[:-2])
