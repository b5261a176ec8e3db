"""The fields of one table in a TFLite file, with a record of those that have been read.

A field that the file sets and that nothing reads may change the result, so the layer is refused.
That also covers the fields that later schemas add.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers.number_types import SOffsetTFlags, VOffsetTFlags

_VTABLE_HEADER = 4
"""Two sizes of two bytes each precede the offsets of a table's fields."""


class Fields:
    """Fields go by the schema's own names, such as `keep_num_dims`."""

    def __init__(self, kind: str = "", table: Any = None, unpacked: Any = None) -> None:
        """`kind` names the table in the schema. Without a `table`, there are no fields.

        Reading a table unpacks those inside it too; `unpacked` spares doing that again.
        """
        self._values: dict[str, Any] = {}
        self._unread: set[str] = set()
        if table is None:
            return
        unpacked = unpacked or getattr(schema, f"{kind}T").InitFromBuf(table.Bytes, table.Pos)
        for attribute, (name, default) in _declared(kind).items():
            value = self._values[name] = getattr(unpacked, attribute)
            if np.size(value) if isinstance(value, np.ndarray) else value not in (default, [], b""):
                self._unread.add(name)
        self._unread.update(f"number {slot} of {kind}" for slot in _newer_slots(kind, table))

    @staticmethod
    def of(values: Mapping[str, Any]) -> "Fields":
        fields = Fields()
        fields._values, fields._unread = dict(values), set(values)
        return fields

    def read(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        value = self._values.get(name)
        return default if value is None else value

    def ignore(self, *names: str) -> None:
        """For fields that are known to have no effect on results."""
        self._unread.difference_update(names)

    def ending_in(self, suffix: str) -> list[Any]:
        return [value for name, value in self._values.items() if name.endswith(suffix)]

    @property
    def unread(self) -> list[str]:
        """Those that differ from their defaults, and were neither read nor ignored."""
        return sorted(self._unread)


@cache
def names_of(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name[0] != "_"}


@cache
def _declared(kind: str) -> dict[str, tuple[str, Any]]:
    """The name and the default of each field, by its attribute in the generated class."""
    return {
        attribute: (re.sub(r"(?=[A-Z])", "_", attribute).lower(), default)
        for attribute, default in vars(getattr(schema, f"{kind}T")()).items()
    }


@cache
def _slot_count(kind: str) -> int:
    builder = flatbuffers.Builder(0)
    getattr(schema, f"{kind}Start")(builder)
    return len(builder.current_vtable)


def _newer_slots(kind: str, table: Any) -> list[int]:
    """The fields that the file sets and the installed schema does not have."""
    size = table.Get(VOffsetTFlags, table.Pos - table.Get(SOffsetTFlags, table.Pos))
    slots = range(_slot_count(kind), (size - _VTABLE_HEADER) // 2)
    return [slot for slot in slots if table.Offset(_VTABLE_HEADER + 2 * slot)]
