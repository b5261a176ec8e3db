"""How many registers a run of ops needs, if it keeps its order."""

from collections import Counter

from rowcast.targets.dsp.backend.mir import FILES, Op, Value


def peak_pressure(ops: list[Op], live_out: set[Value]) -> dict[str, int]:
    """For each file, the most values that are alive at once. A constant counts only if it is
    among `live_out`, as any other can be made again."""
    live = set(live_out)
    count = Counter(value.file for value in live)
    most = {file: count[file] for file in FILES}
    for op in reversed(ops):
        for result in op.results:
            count[result.file] -= result in live
        for operand in op.inputs:
            if isinstance(operand, Value) and operand not in live and not operand.recipe:
                live.add(operand)
                count[operand.file] += 1
                most[operand.file] = max(most[operand.file], count[operand.file])
    return most
