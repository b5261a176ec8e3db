"""From the arrays that a caller gives to those that a program stores, and back.

The host only changes how a value is held: its byte order, its memory order, its width.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rowcast.intrinsics.signature import Port
from rowcast.support.errors import InputError

_ACCEPTED_KINDS = {"b": "b", "i": "iu", "u": "iu", "f": "f", "c": "cf"}


def stored_inputs(ports: Sequence[Port], inputs: Mapping[str, ArrayLike]) -> list[NDArray[Any]]:
    """For each port, a contiguous array of its shape and stored type."""
    if not isinstance(inputs, Mapping):
        raise InputError(
            f"the inputs must be a dict of arrays by name, not {type(inputs).__name__}; "
            + _takes(ports)
        )
    names = [port.name for port in ports]
    faults = [f"there is no input {name!r}" for name in inputs if name not in names]
    faults += [f"input {name!r} is missing" for name in names if name not in inputs]
    if faults:
        raise InputError(f"{', and '.join(faults)}; {_takes(ports)}")
    return [stored_value(port, inputs[port.name]) for port in ports]


def stored_value(port: Port, value: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"input {port.name!r} is not an array of numbers: {error}") from None
    _check_shape(port, array.shape)
    if array.dtype != port.storage or port.dtype != port.storage:
        array = _converted(port, array, typed=hasattr(value, "dtype"))
    elif array.dtype == np.bool_:
        array = array.view(np.uint8) != 0
    return np.ascontiguousarray(array).reshape(_true_shape(port, array.shape))


def host_values(ports: Sequence[Port], stored: Sequence[NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {port.name: host_value(port, array) for port, array in zip(ports, stored, strict=True)}


def host_value(port: Port, stored: NDArray[Any]) -> NDArray[Any]:
    """An output in the model's own type."""
    if port.dtype == "bool":
        stored = stored.view(np.uint8) if stored.dtype == np.bool_ else stored
        return np.asarray(stored != 0).reshape(port.shape)
    return stored.astype(port.dtype, copy=False).reshape(port.shape)


def is_sequence(port: Port, shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape holds several of a port's values, along its first axis."""
    return bool(shape) and not fits(port, shape) and fits(port, shape[1:])


def fits(port: Port, shape: tuple[int, ...]) -> bool:
    """A leading axis of 1 may be left out."""
    shape = _true_shape(port, shape) if port.least else shape
    if not port.least or len(shape) != len(port.shape):
        return port.shape in (shape, (1, *shape))
    return all(map(operator.le, port.least, shape)) and all(map(operator.le, shape, port.shape))


def _true_shape(port: Port, given: tuple[int, ...]) -> tuple[int, ...]:
    if not port.least:
        return port.shape
    return (1, *given) if len(given) < len(port.shape) else given


def _takes(ports: Sequence[Port]) -> str:
    return "the program takes " + ("; ".join(map(str, ports)) or "no inputs")


def _check_shape(port: Port, shape: tuple[int, ...]) -> None:
    scalar_as_list = port.shape == () and shape == (1,)
    if not fits(port, shape) and not scalar_as_list:
        raise InputError(
            f"input {port.name!r} has shape {list(shape)}, but the program was compiled for "
            f"{port.spelled_shape}; reshape it, or compile again for this shape"
        )


def _converted(port: Port, array: NDArray[Any], typed: bool) -> NDArray[Any]:
    """`typed` is false for Python's own numbers, of which an integer may stand for a float."""
    wanted, storage = np.dtype(port.dtype), np.dtype(port.storage)
    accepted = _ACCEPTED_KINDS[wanted.kind] + ("iu" if wanted.kind == "f" and not typed else "")
    if array.dtype.kind not in accepted and (typed or array.size):
        raise InputError(
            f"input {port.name!r} has type {array.dtype.name}, but the model takes {port.dtype}; "
            f"if the values are right, convert it with .astype('{port.dtype}')"
        )
    if wanted.kind in "iu" and storage.kind in "iu" and array.size:
        low = max(np.iinfo(wanted).min, np.iinfo(storage).min)
        high = min(np.iinfo(wanted).max, np.iinfo(storage).max)
        for extreme in (int(array.min()), int(array.max())):
            if not low <= extreme <= high:
                raise InputError(
                    f"input {port.name!r} holds {extreme}, but the program takes integers "
                    f"from {low} to {high}"
                )
    try:
        with np.errstate(all="ignore", over="raise"):
            return array.astype(storage)
    except FloatingPointError:
        raise InputError(
            f"input {port.name!r} holds a value that is too large for {port.storage}"
        ) from None
