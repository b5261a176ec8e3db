"""The relations that integer comparisons and branches test, as the machine spells them."""


def _both_ways(pairs: str) -> dict[str, str]:
    table = dict(pair.split(":") for pair in pairs.split())
    return table | {second: first for first, second in table.items()}


OPPOSITE = _both_ways("eq:ne lt:ge le:gt ltu:geu leu:gtu")
"""`a OPPOSITE[r] b` is `not (a r b)`."""
MIRRORED = _both_ways("eq:eq ne:ne lt:gt le:ge ltu:gtu leu:geu")
"""`b MIRRORED[r] a` is `a r b`."""
GREATER = frozenset({"gt", "ge", "gtu", "geu"})
"""Branches have these, but comparisons only their mirror images."""
