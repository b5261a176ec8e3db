"""Strength reduction: the addresses of an inner loop become offsets from stepped pointers.

Addresses that differ by a constant share one pointer, which saves registers and tells the
scheduler exactly which of them can meet.
"""

import math
from dataclasses import dataclass, field

from rowcast.intrinsics.assembly import Symbol
from rowcast.support.integers import wrap
from rowcast.targets.dsp.backend.cfg import Loop
from rowcast.targets.dsp.backend.mir import Input, Op, Value

_MOST_POINTERS = 16
_DEEPEST_EXPRESSION = 8


@dataclass
class _Affine:
    """`constant + stride * iteration + sum(factor * term)`, over terms that the loop leaves be."""

    constant: int = 0
    stride: int = 0
    terms: dict[Input, int] = field(default_factory=dict)

    def plus(self, other: "_Affine", factor: int) -> "_Affine":
        terms = dict(self.terms)
        for term, its_factor in other.terms.items():
            terms[term] = wrap(terms.get(term, 0) + its_factor * factor)
        constant, stride = self.constant + other.constant * factor, other.stride * factor
        return _Affine(wrap(constant), wrap(self.stride + stride), terms)


class _Addresses:
    def __init__(self, loop: Loop, sums: dict[Input, Op]) -> None:
        self._definitions: dict[Input, Op | None] = {}
        self._known: dict[Input, _Affine | None] = {}
        self._sums = sums
        for block in loop.blocks:
            self._definitions.update(dict.fromkeys(block.parameters))
            self._definitions.update((result, op) for op in block.ops for result in op.results)
        for parameter, start, following in loop.carried():
            step = sums.get(following)
            if step and step.inputs[0] is parameter and isinstance(step.inputs[1], int):
                self._known[parameter] = self._invariant(start).plus(_Affine(0, step.inputs[1]), 1)

    def affine(self, operand: Input, depth: int = 0) -> _Affine | None:
        if operand not in self._definitions:
            return self._invariant(operand)
        if operand not in self._known:
            op = self._definitions[operand]
            if op and depth < _DEEPEST_EXPRESSION:
                self._known[operand] = self._computed(op, depth + 1)
            else:
                self._known[operand] = None
        return self._known[operand]

    def _invariant(self, operand: Input) -> _Affine:
        if isinstance(operand, int):
            return _Affine(operand)
        if isinstance(operand, Symbol):
            return _Affine(operand.offset, 0, {Symbol(operand.name): 1})
        if (op := self._sums.get(operand)) and isinstance(op.inputs[1], int):
            return _Affine(op.inputs[1], 0, {op.inputs[0]: 1})
        return _Affine(0, 0, {operand: 1})

    def _computed(self, op: Op, depth: int) -> _Affine | None:
        name = op.opcode.name
        if name not in ("add", "sub", "mul", "shl", "or"):
            return None
        left, right = (self.affine(operand, depth) for operand in op.inputs)
        if not left or not right:
            return None
        if name in ("add", "sub"):
            return left.plus(right, 1 if name == "add" else -1)
        if name == "or":
            return left.plus(right, 1) if _disjoint(left, right) else None
        if right.stride or right.terms or (name == "shl" and not 0 <= right.constant < 32):
            return None
        return _Affine().plus(left, right.constant if name == "mul" else 1 << right.constant)


def _disjoint(left: _Affine, right: _Affine) -> bool:
    """Whether `right` is a constant that has only bits which `left` never has. LLVM writes the
    indices of an unrolled loop as `i | 1`, `i | 2` and so on."""
    varying = math.gcd(left.stride, *left.terms.values(), 1 << 31)
    is_small = not right.stride and not right.terms and 0 <= right.constant < varying & -varying
    return is_small and not left.constant & right.constant


def reduce_addresses(loop: Loop, sums: dict[Input, Op]) -> bool:
    """Says whether it changed anything. `sums` has the function's additions, by their results."""
    addresses = _Addresses(loop, sums)
    groups: dict[object, list[tuple[Op, _Affine]]] = {}
    for block in loop.blocks:
        for op in block.ops:
            if op.access and (form := addresses.affine(op.base)) and form.stride:
                key = form.stride, frozenset(form.terms.items())
                groups.setdefault(key, []).append((op, form))
    if len(groups) > _MOST_POINTERS:
        return False
    changed = False
    for group in groups.values():
        bases = {op.base for op, _ in group}
        if len(bases) > 1 or bases.isdisjoint(loop.header.parameters):
            _share_pointer(loop, group)
            changed = True
    return changed


def _share_pointer(loop: Loop, group: list[tuple[Op, _Affine]]) -> None:
    first, preheader = group[0][1], loop.preheader
    start: Input = 0
    for term, factor in first.terms.items():
        start = preheader.add("add", start, preheader.add("mul", term, factor))
    pointer = Value("r")
    loop.header.parameters.append(pointer)
    loop.entry_edge.arguments.append(preheader.add("add", start, first.constant))
    loop.back_edge.arguments.append(loop.latch.add("add", pointer, first.stride))
    for op, form in group:
        op.base, op.offset = pointer, wrap(op.offset + form.constant - first.constant)
