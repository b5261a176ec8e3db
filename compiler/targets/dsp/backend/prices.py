"""How hard to work on each function.

An op of code costs compile time and program memory. Its price is the number of cycles that it must
save to be worth that, and rises with the length of the whole program's run: a large model is not
made noticeably faster by unrolling what it seldom executes.
"""

import graphlib
from collections import Counter

from rowcast.targets.dsp.backend import cfg
from rowcast.targets.dsp.backend.mir import Function

_LEAST_PRICE = 0.05
_OPS_FOR_A_PERCENT = 20_000
"""How much code may be added to save one percent of the cycles."""
_OPS_PER_CYCLE = 2


def price_code(functions: list[Function]) -> dict[str, float]:
    """For each function, the price of an op in cycles of one call of it."""
    work: dict[str, int] = {}
    callers: dict[str, Counter[str]] = {function.name: Counter() for function in functions}
    for function in functions:
        innermost, work[function.name] = cfg.analyse(function).innermost, 0
        for block in function.blocks:
            executions = innermost[block].executions if block in innermost else 1
            work[function.name] += executions * len(block.ops)
            for callee in block.callees():
                if callee in callers:
                    callers[callee][function.name] += executions
    calls: dict[str, int] = {}
    try:
        for name in graphlib.TopologicalSorter(callers).static_order():
            calls[name] = sum(calls[by] * times for by, times in callers[name].items()) or 1
    except graphlib.CycleError:
        return dict.fromkeys(work, _LEAST_PRICE)
    cycles = sum(work[name] * calls[name] for name in work) / _OPS_PER_CYCLE
    price = max(_LEAST_PRICE, cycles / 100 / _OPS_FOR_A_PERCENT)
    return {name: price / calls[name] for name in work}
