"""The rules of a nest that the verifier does not hold, checked whenever one is read from IR."""

from math import prod

from rowcast.passes.hardware.isa import Dot
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.support.errors import FormatError
from rowcast.support.integers import ceil_div

_ACCUMULATIONS = ("add", "multiply", "maximum", "minimum", "and", "or")


def check_nest(nest: Nest) -> None:
    kinds = [node.detail for node in nest.body if node.op == "accumulate"]
    needed = 1 if nest.reduced_loops else 0
    _require(len(kinds) == needed, "reduced loops go with one dspk.accumulate")
    _require(all(kind in _ACCUMULATIONS for kind in kinds), f"{kinds} is no kind of accumulation")
    _require(all(node.op != "narrow" for node in nest.body[:-1]), "dsp.narrow must end its kernel")
    dots = {node.detail for node in nest.body if node.op == "dot"}
    _require(dots <= set(Dot), f"the elements of a dspk.dot are one of {', '.join(Dot)}")
    if nest.mapping:
        _check_mapping(nest.mapping, nest)


def check_lanes(nest: Nest, available: int) -> None:
    lanes = ceil_div(prod(nest.mapped.widths), nest.move_width)
    _require(lanes <= available, f"a kernel fills {lanes} lanes of only {available}")


def _check_mapping(mapping: Mapping, nest: Nest) -> None:
    for sizes in (mapping.lanes, mapping.block):
        is_whole = len(sizes) == len(nest.extents) and all(size > 0 for size in sizes)
        _require(is_whole, "lanes and block need a size of 1 or more for each loop")
    _require(prod(mapping.lanes[-1:]) % nest.word == 0, "a dot takes whole words")
    in_lanes = [loop for loop, width in enumerate(mapping.widths) if width > 1]
    _require(sorted(mapping.lane_order) == in_lanes, "lane_order must list the loops in lanes")
    terms = mapping.terms(nest.parallel)
    _require(terms.bit_count() == 1, "reduced loops take a power of two of the lanes")
    foldings = [(), *((loop,) for loop in nest.parallel_loops if terms > 1)]
    _require(mapping.fold_along in foldings, "fold_along needs terms in lanes and one loop")


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise FormatError(rule)
