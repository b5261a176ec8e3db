"""Lookup tables with integer keys. Their contents are read at compile time, and become weights."""

from typing import Any

import numpy as np
import tensorflow as tf

from rowcast.dialects.types import Array
from rowcast.frontends.tensorflow.substitutes.rows import Selection, as_rows, on_rows, substitute
from rowcast.support.errors import UnsupportedError

TABLE_FILLERS = ("InitializeTableV2", "LookupTableImportV2")
TABLE_WRITERS = (*TABLE_FILLERS, "LookupTableInsertV2", "LookupTableRemoveV2")
_MOST_SLOTS_A_KEY = 8
"""Keys this dense get a slot for every integer in their range, in place of a search."""


def table_of(keys: Array, values: Array) -> Any:
    default = tf.zeros((), tf.as_dtype(values.dtype))
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def _is_filled(handle: Any) -> bool:
    return hasattr(handle, "numpy")


@substitute("LookupTableSizeV2")
def _size(_: Any, handle: Any) -> list[Any] | None:
    if not _is_filled(handle):
        return None
    with tf.init_scope():
        size = tf.raw_ops.LookupTableSizeV2(table_handle=handle).numpy()
    return [tf.constant(size)]


@substitute("LookupTableFindV2")
@on_rows("LookupTableFindV2")
def _find(node: Any, handle: Any, wanted: Any, default: Any) -> list[Any] | None:
    if isinstance(wanted, Selection):
        rows = as_rows(wanted, node)
        return [rows.holding(_found(handle, rows.data, default))]
    return [_found(handle, wanted, default)]


def _found(handle: Any, wanted: Any, default: Any) -> Any:
    if tf.string in (wanted.dtype, default.dtype):
        raise UnsupportedError("strings are not supported; cut the graph where they are numbers")
    if not _is_filled(handle):
        raise UnsupportedError("the file does not hold this table; cut the graph after it")
    with tf.init_scope():
        types = {"Tkeys": wanted.dtype, "Tvalues": default.dtype}
        keys, values = map(np.asarray, tf.raw_ops.LookupTableExportV2(table_handle=handle, **types))
    if not keys.size:
        return tf.broadcast_to(default, [*wanted.shape, *values.shape[1:]])
    order = np.argsort(keys)
    keys, values = keys[order], values[order]
    places = tf.cast(_search(keys, wanted), tf.int32)
    is_found = _entry(keys, places) == wanted
    flags = tf.reshape(is_found, [*wanted.shape, *[1] * (values.ndim - 1)])
    return tf.where(flags, _entry(values, places), default)


def _entry(table: Array, places: Any) -> Any:
    """Integers are stored in 32 bits if they fit."""
    narrow = table.astype(np.int32) if table.dtype == np.int64 else table
    return tf.cast(
        tf.gather(narrow if np.array_equal(narrow, table) else table, places), table.dtype
    )


def _search(keys: Array, wanted: Any) -> Any:
    """The place of each among the sorted keys, or any place if it is not there."""
    first, last = int(keys[0]), int(keys[-1])
    if last - first < _MOST_SLOTS_A_KEY * keys.size:
        slots = np.zeros(last - first + 1, np.int32)
        slots[keys - first] = np.arange(keys.size)
        return tf.gather(slots, tf.cast(tf.clip_by_value(wanted, first, last) - first, tf.int32))
    places = tf.zeros(wanted.shape, tf.int32)
    for bit in reversed(range((keys.size - 1).bit_length())):
        further = tf.minimum(places + (1 << bit), keys.size - 1)
        places = tf.where(_entry(keys, further) <= wanted, further, places)
    return places
