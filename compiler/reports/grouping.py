"""Fewer rows for a long profile: layers grouped by operator or by name, and only the largest."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rowcast.intrinsics.metadata import LayerInfo

_NAME_PART = re.compile(r"/*[^/]+")
_DOTTED_PART = re.compile(r"\.*[^.]+")


class Row(NamedTuple):
    operator: LayerInfo
    """Under the row's name, with what all its layers have in common."""
    layers: list[str]


@dataclass(frozen=True)
class Arrangement:
    group_by: str | None = None
    """`operator` or `prefix`."""
    depth: int | None = None
    """The parts of a name that make its prefix."""
    top: int | None = None

    def rows(self, operators: Sequence[LayerInfo], counts: Mapping[str, int]) -> list[Row]:
        """Grouped or cut, the largest come first. Together they always hold every layer."""
        keys = [each.layer for each in operators]
        if self.group_by == "operator":
            keys = [each.kind or "(other)" for each in operators]
        elif self.group_by == "prefix":
            keys = prefixes(keys, self.depth)
        groups: dict[str, list[LayerInfo]] = {}
        for key, operator in zip(keys, operators, strict=True):
            groups.setdefault(key, []).append(operator)
        rows = list(groups.items())
        if self.group_by or self.top:
            rows.sort(key=lambda row: -sum(counts[each.layer] for each in row[1]))
        if self.top and len(rows) > self.top:
            rest = [operator for _, members in rows[self.top :] for operator in members]
            rows[self.top :] = [(f"({len(rows) - self.top:,} more)", rest)]
        return [_row(name, members) for name, members in rows]


def prefixes(names: Sequence[str], depth: int | None = None) -> list[str]:
    """By default, the shortest at which no group has more than half of the names.

    Where no name has parts, a prefix is a name without its last number.
    """
    pattern = _NAME_PART if any("/" in name for name in names) else _DOTTED_PART
    parts = [pattern.findall(name) or [name] for name in names]
    found = [re.sub(r"(?<=[^\d_])_?\d+$", "", name) for name in names]
    longest = max(map(len, parts), default=0)
    for length in [depth] if depth and longest > 1 else range(1, longest):
        found = ["".join(each[:length]) for each in parts]
        if 2 * max(Counter(found).values(), default=0) <= len(names):
            break
    return found


def _row(name: str, members: list[LayerInfo]) -> Row:
    columns = list(zip(*members, strict=True))[1:]
    shared = (column[0] if len(set(column)) == 1 else "" for column in columns)
    return Row(LayerInfo(name, *shared), [each.layer for each in members])


def operator_fields(operator: LayerInfo) -> dict[str, str]:
    return {"operator": operator.kind, "shape": operator.shape, "precision": operator.precision}
