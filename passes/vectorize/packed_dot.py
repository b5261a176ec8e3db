"""Gives a product of narrow elements a `dot`, which takes a 32-bit word of them from each lane.

Where both factors lie as whole words, the kernel becomes an fp32 product in all but its opcode,
and one broadcast takes a pair or a quad along k. Otherwise the loads put the words together: from
the taps of a depthwise filter, say, or from the pixels of a three-channel image.
"""

from dataclasses import replace

from rowcast.dialects.types import I32
from rowcast.passes.hardware.isa import Dot, VectorISA
from rowcast.passes.plan.body import Body, Node
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import View
from rowcast.support.integers import round_up

_WIDE = {"float16": "float32", "int8": "int32", "uint8": "int32"}


def in_words(nest: Nest, views: tuple[View, ...], isa: VectorISA, sum_in_fp16: bool) -> Nest:
    """The nest with a `dot` for its term, if the target can make words of its factors."""
    reads = _narrow_factors(nest)
    if reads is None or nest.rereads_terms:
        return nest
    elements = ".".join(read.dtype.name for read in reads)
    if elements not in isa.dots:
        return nest
    if sum_in_fp16 and elements == Dot.F16_WIDENING:
        elements = Dot.F16_NARROW.value
    if (worded := _as_whole_words(nest, views)) is not None:
        return _with_dot(worded, [replace(read, dtype=I32) for read in reads], elements)
    loop = _loop_for_words(nest, views, isa)
    if loop is None:
        return nest
    order = [*(other for other in range(len(nest.extents)) if other != loop), loop]
    return _with_dot(nest.reordered(order), reads, elements)


def _as_whole_words(nest: Nest, views: tuple[View, ...]) -> Nest | None:
    """With i32 operands, and a last loop that counts words."""
    *outer_loops, depth = nest.extents
    for operand in nest.term_operands:
        access = nest.operands[operand]
        per_word, (*outer, inner) = 4 // access.dtype.itemsize, access.strides
        is_aligned = views[operand].is_aligned(4) and not any(step % per_word for step in outer)
        if inner != 1 or depth % per_word or not is_aligned:
            return None
        strides = (*(step // per_word for step in outer), 1)
        nest = nest.with_operand(operand, replace(access, dtype=I32, strides=strides))
    return replace(nest, extents=(*outer_loops, depth // per_word))


def _loop_for_words(nest: Nest, views: tuple[View, ...], isa: VectorISA) -> int | None:
    """The reduced loop whose neighbours lie closest, among those that fill most of a word."""
    factors = [nest.operands[operand] for operand in nest.term_operands]
    moving = [nest.operands[at] for at in nest.term_operands if not views[at].is_constant]
    per_word = 4 // factors[0].dtype.itemsize

    def distance(loop: int) -> int:
        return max((abs(access.strides[loop]) for access in moving), default=1)

    def fill(loop: int) -> float:
        return nest.extents[loop] / round_up(nest.extents[loop], per_word)

    usable = [
        loop
        for loop in nest.reduced_loops
        if all(access.strides[loop] > 0 for access in factors)
        and (isa.permutes_bytes or distance(loop) == 1)
    ]
    return min(usable, key=lambda loop: (fill(loop) <= 0.5, distance(loop)), default=None)


def _with_dot(nest: Nest, reads: list[Node], elements: str) -> Nest:
    body = Body()

    def place(node: Node) -> int:
        if node.op == "accumulate":
            words = tuple(map(body.add, reads))
            node = replace(node, args=(body.add(Node("dot", words, node.dtype, elements)),))
        return body.add(node)

    return replace(nest, body=body.finish(body.extend(nest.body, place)))


def _narrow_factors(nest: Nest) -> list[Node] | None:
    """The reads in `sum(convert(read) * convert(read))`, an unsigned one first."""
    if nest.accumulation is None:
        return None
    total = nest.body[nest.accumulation]
    term = nest.body[total.args[0]]
    factors = [nest.body[arg] for arg in term.args]
    if total.detail != "add" or term.op != "multiply" or {f.op for f in factors} != {"convert"}:
        return None
    reads = [nest.body[factor.args[0]] for factor in factors]
    if all(read.op == "read" and _WIDE.get(read.dtype.name) == total.dtype.name for read in reads):
        return sorted(reads, key=lambda read: read.dtype.kind != "u")
    return None
