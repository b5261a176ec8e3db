"""Kernels that read global memory directly: maps, copies, windows and matrix-vector products."""

from contextlib import ExitStack
from math import prod

from rowcast.passes.plan.nest import Nest
from rowcast.passes.vectorize.reduction import Reduction, reduction_of
from rowcast.support.integers import power_of_two_from, round_up
from rowcast.targets.opencl.lowering.body import Lanes, kernel_head
from rowcast.targets.opencl.lowering.instructions import ELEMENTS, Term
from rowcast.targets.opencl.lowering.source import Kernel, Source, counter_of, widest_dividing

_GROUP = 64
_TERMS_IN_LANES = 8
# A whole work-group shares one result if there are few results, each of many terms.
_FEW_RESULTS, _MANY_TERMS = 64, 8192


def direct_kernel(name: str, nest: Nest) -> Kernel:
    """A work-item for each vector of results. A scatter's rows are taken in order by each."""
    reduction = reduction_of(nest)
    results, terms = prod(nest.extents[: nest.parallel]), prod(nest.extents[nest.parallel :])
    if reduction and results <= _FEW_RESULTS and terms >= _MANY_TERMS:
        return _shared_reduction(name, nest, reduction)
    in_order = nest.walks(nest.output.lookup.operand) if nest.output.lookup else frozenset()
    loops = [loop for loop in nest.parallel_loops if loop not in in_order]
    along = loops[-1] if loops and not reads_terms_in_lanes(nest) else None
    source = Source()
    lanes = Lanes(source, nest, along, 1 if along is None else widest_dividing(nest.extents[along]))
    items = prod(nest.extents[loop] for loop in loops) // lanes.width
    group = min(_GROUP, power_of_two_from(items))

    with source.block(kernel_head(name, nest)), ExitStack() as serial:
        if items % group:
            source.line(f"if (get_global_id(0) >= {items}) return;")
        source.unravel(
            source.let("uint", f"get_global_id(0) * {lanes.width}", "first"), loops, nest.extents
        )
        for loop in sorted(in_order):
            serial.enter_context(source.loop(counter_of(loop), nest.extents[loop]))
        lanes.finish(_reduce(lanes, reduction) if reduction else None)
    return Kernel(source.text(), (round_up(items, group),), (group,))


def reads_terms_in_lanes(nest: Nest) -> bool:
    """Whether the innermost reduced loop is long, and contiguous in every operand."""
    return (
        bool(nest.reduced_loops)
        and nest.extents[-1] >= _TERMS_IN_LANES
        and all(nest.operands[operand].strides[-1] in (0, 1) for operand in nest.term_operands)
    )


def _reduce(lanes: Lanes, reduction: Reduction) -> Term:
    source, nest = lanes.source, lanes.nest
    total = lanes.declare_total("total", reduction)
    if not reads_terms_in_lanes(nest):
        with ExitStack() as loops:
            for loop in nest.reduced_loops:
                loops.enter_context(source.loop(counter_of(loop), nest.extents[loop]))
            lanes.accumulate(total, reduction)
        return total

    *outer, inner = nest.reduced_loops
    wide = Lanes(source, nest, inner, _TERMS_IN_LANES)
    partial = wide.declare_total("partial", reduction)
    extent = nest.extents[inner]
    whole = extent - extent % wide.width
    with ExitStack() as loops:
        for loop in outer:
            loops.enter_context(source.loop(counter_of(loop), nest.extents[loop]))
        with source.loop(counter_of(inner), whole, step=wide.width):
            wide.accumulate(partial, reduction)
        if whole < extent:
            with source.loop(counter_of(inner), extent, whole):
                lanes.accumulate(total, reduction)
    while wide.width > 1:
        wide = Lanes(source, nest, inner, wide.width // 2)
        halves = (Term(f"{partial.text}.{half}", partial.kind) for half in ("lo", "hi"))
        partial = wide.arithmetic.combine(reduction.kind, reduction.dtype, *halves)
    lanes.accumulate(total, reduction, partial)
    return total


def _shared_reduction(name: str, nest: Nest, reduction: Reduction) -> Kernel:
    """A work-group for each result. Its items' totals meet in local memory, by halves."""
    source = Source()
    lanes = Lanes(source, nest)
    with source.block(kernel_head(name, nest)):
        item = source.let("uint", "get_local_id(0)", "item")
        source.unravel(
            source.let("uint", "get_group_id(0)", "result"), nest.parallel_loops, nest.extents
        )
        total = lanes.declare_total("total", reduction)
        source.line(f"local {ELEMENTS[total.kind]} totals[{_GROUP}];")
        with source.loop("term", prod(nest.extents[nest.parallel :]), item, _GROUP):
            source.unravel("term", nest.reduced_loops, nest.extents)
            lanes.accumulate(total, reduction)
        source.line("totals[item] = total;")
        with source.block(f"for (uint apart = {_GROUP // 2}; apart > 0; apart /= 2)"):
            source.line("barrier(CLK_LOCAL_MEM_FENCE);")
            with source.block("if (item < apart)"):
                own, other = (Term(f"totals[{at}]", total.kind) for at in (item, "item + apart"))
                lanes.accumulate(own, reduction, other)
        with source.block("if (item == 0)"):
            lanes.finish(Term("totals[0]", total.kind))
    return Kernel(source.text(), (_GROUP * prod(nest.extents[: nest.parallel]),), (_GROUP,))
