"""Training data: checked against the network, and cut into shuffled mini-batches."""

import hashlib
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rowcast.dialects.types import Array, Shape
from rowcast.frontends.nnl.affine import spell
from rowcast.frontends.nnl.network import Network, Node
from rowcast.support.errors import InputError

PRESENCE = "<presence>"
"""The input that is 1 for each sample of a batch, and 0 for what fills the last one up."""


@dataclass(frozen=True)
class Dataset:
    """An array for each input and each target, with a leading axis of samples.

    Targets are fp32 in the output's shape, or else i32 class labels.
    """

    arrays: Mapping[str, Array]

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in self.arrays.values():
            digest.update(array.data)
        return digest.hexdigest()

    def order(self, seed: int, epoch: int) -> Array:
        """Depends on nothing else, so that a resumed run meets the same batches."""
        return np.random.default_rng([seed, epoch]).permutation(len(self))

    def batch(self, samples: Array, size: int) -> dict[str, Array]:
        """The inputs of one training step."""
        filled = np.resize(samples, size)
        presence = (np.arange(size) < len(samples)).astype(np.float32)
        return {name: array[filled] for name, array in self.arrays.items()} | {PRESENCE: presence}


def fit_dataset(
    network: Network, given: Mapping[str, Any], pinned: Collection[str], has_targets: bool
) -> Dataset:
    """Arrays go by the names of the ports. A lone input may be `x`, and a lone target `y`."""
    inputs = [node for node in network.inputs if node.name not in pinned]
    arrays = {}
    for node in inputs:
        array = _find(given, node, "x" if len(inputs) == 1 else None, "input")
        arrays[node.name] = _values(array, node.name, network.host_shape(node))
    for node in network.outputs if has_targets else ():
        array = _find(given, node, "y" if len(network.outputs) == 1 else None, "target of")
        arrays[node.name] = _target(network, node, array)
    counts = {name: len(array) for name, array in arrays.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count:,}" for name, count in counts.items())
        raise InputError(f"the arrays differ in their number of samples: {listed}")
    if not any(counts.values()):
        raise InputError("the data holds no samples for this network")
    return Dataset(arrays)


def _find(given: Mapping[str, Any], node: Node, fallback: str | None, role: str) -> Array:
    key = node.name if node.name in given else fallback
    if key is None or key not in given:
        held = ", ".join(map(repr, given)) or "nothing"
        raise InputError(f"the data has no array for the {role} {node.name!r}; it has {held}")
    try:
        array = np.asarray(given[key])
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        raise InputError(f"{key!r} must be an array of numbers, with one row for each sample")
    return array


def _fits(given: Shape, shape: Shape) -> bool:
    """Axes of size 1 do not count, and a flat row fits any shape of its size."""
    own, wanted = ([size for size in side if size != 1] for side in (given, shape))
    return own == wanted or (math.prod(own) == math.prod(wanted) and 1 in (len(own), len(wanted)))


def _values(array: Array, name: str, shape: Shape) -> Array:
    if not _fits(array.shape[1:], shape):
        raise InputError(f"each sample of {name} is {spell(array.shape[1:])}, not {spell(shape)}")
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(array, np.float32).reshape(len(array), *shape)
    if not np.isfinite(values).all():
        sample = np.argwhere(~np.isfinite(values))[0, 0]
        raise InputError(f"sample {sample} of {name} holds a NaN or an infinity")
    return values


def _target(network: Network, node: Node, array: Array) -> Array:
    shape = network.host_shape(node)
    steps = shape[:1] if network.is_stream(node) else ()
    classes = math.prod(shape[len(steps) :])
    if classes == 1 or math.prod(array.shape[1:]) != math.prod(steps):
        return _values(array, node.name, shape)
    wrong = array[~np.isin(array, np.arange(classes))]
    if wrong.size:
        message = f"{node.name} has {classes} classes, numbered from 0, so {wrong[0]} is no label"
        raise InputError(message)
    return np.ascontiguousarray(array, np.int32).reshape(len(array), *steps)
