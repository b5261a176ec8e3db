"""Restates a product of narrow elements as a product of 32-bit words.

The multiplier takes two fp16 or four int8 neighbours from each lane. Once those are one word, the
kernel is an fp32 product in all but its opcode, and one broadcast takes a pair or a quad along k.
"""

from dataclasses import replace

from rowcast.dialects.types import I32
from rowcast.passes.hardware.isa import Dot, VectorISA
from rowcast.passes.plan.body import Body, Node
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import View

_WIDE = {"float16": "float32", "int8": "int32", "uint8": "int32"}


def in_words(nest: Nest, views: tuple[View, ...], isa: VectorISA, sum_in_fp16: bool) -> Nest:
    """The nest with a `dot` for its term, or as it is if its operands are not whole words."""
    reads = _narrow_factors(nest)
    if reads is None:
        return nest
    elements = ".".join(read.dtype.name for read in reads)
    if elements not in isa.dots:
        return nest
    per_word = 4 // reads[0].dtype.itemsize
    depth = len(nest.extents) - 1
    if nest.extents[depth] % per_word:
        return nest
    worded = nest
    for read in reads:
        access = nest.operands[read.operand]
        *outer, inner = access.strides
        if inner != 1 or any(step % per_word for step in outer):
            return nest
        if not views[read.operand].is_aligned(4):
            return nest
        strides = (*(step // per_word for step in outer), 1)
        worded = worded.with_operand(read.operand, replace(access, dtype=I32, strides=strides))

    body = Body()

    def place(node: Node) -> int:
        if node.op == "accumulate":
            words = tuple(body.add(replace(read, dtype=I32)) for read in reads)
            detail = (
                Dot.F16_NARROW.value if sum_in_fp16 and elements == Dot.F16_WIDENING else elements
            )
            node = replace(node, args=(body.add(Node("dot", words, node.dtype, detail)),))
        return body.add(node)

    nodes = body.finish(body.extend(nest.body, place))
    if any(node in reads for node in nodes):
        return nest
    extents = (*nest.extents[:depth], nest.extents[depth] // per_word)
    return replace(worded, extents=extents, body=nodes)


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
