"""The values of a network's parameters: those given, or else first values drawn from a seed."""

import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.evaluate import evaluate
from rowcast.dialects.types import Array
from rowcast.frontends.nnl.affine import spell
from rowcast.frontends.nnl.emit_block import TermBuilder
from rowcast.frontends.nnl.links import Side
from rowcast.frontends.nnl.network import Network, Node, Terminal
from rowcast.frontends.nnl.terms import Term, in_order
from rowcast.support.errors import ModelError

_PLAIN_RANGE = 0.05
"""Bounds the first values of a weight that belongs to no connection."""
_NAMES_SHOWN = 8


def values_to_compile(
    network: Network, given: Mapping[str, Any], note: Callable[[str], None]
) -> dict[str, Array]:
    """A network with no values at all is seeded, so that it can be timed before it is trained."""
    missing = [node for node in network.parameters if node.name not in given]
    drawn = [node.name for node in missing if _is_random(network, node)]
    if len(missing) < len(network.parameters):
        if drawn:
            raise ModelError(f"no value is given for {_listed(drawn)}; pass all with --weights")
        if missing:
            note(f"{_listed([node.name for node in missing])}: taking the value of 'once:'")
    elif drawn:
        note("no weights are given, so they are seeded and untrained (see --weights)")
    return first_values(network, given, seed=0)


def first_values(network: Network, given: Mapping[str, Any], seed: int) -> dict[str, Array]:
    """A value for every parameter. Each draws from a generator of its own, named after it."""
    return {
        node.name: checked_value(network, node, given[node.name])
        if node.name in given
        else _drawn(network, node, np.random.default_rng([seed, zlib.crc32(node.name.encode())]))
        for node in network.parameters
    }


def checked_value(network: Network, node: Node, given: Any) -> Array:
    """Takes the parameter's own shape but for axes of size 1, one row, or one number for all."""
    shape = network.host_shape(node)
    try:
        value = np.asarray(given)
    except ValueError:
        value = np.asarray(None)
    if value.dtype.kind not in "biuf":
        raise ModelError(f"the value given for {node.name} is not an array of numbers")
    sizes = tuple(size for size in shape if size > 1)
    if value.ndim and value.squeeze().shape != sizes and value.shape != (math.prod(shape),):
        raise ModelError(f"{node.name} is {spell(shape)}, but its value is {spell(value.shape)}")
    with np.errstate(over="ignore"):
        value = value.astype(np.float32)
    return value.reshape(shape) if value.ndim else np.full(shape, value)


def _user(network: Network, node: Node) -> Terminal | None:
    """The port that decides how the parameter starts: one with a `once:`, or else the first."""
    ends = [edge.target for edge in network.wired_edges(node) if edge.target.node.behaviour]
    return next((end for end in ends if _stated(end)), ends[0] if ends else None)


def _stated(end: Terminal | None) -> Term | None:
    return end.node.behaviour.initial.get(end.port) if end and end.node.behaviour else None


def _is_random(network: Network, node: Node) -> bool:
    stated = _stated(_user(network, node))
    return stated is None or any(term.op == "random" for term in in_order([stated]))


def _drawn(network: Network, node: Node, random: np.random.Generator) -> Array:
    shape, user = network.host_shape(node), _user(network, node)
    links = user.node.behaviour.links if user and user.node.behaviour else None
    if stated := _stated(user):
        with b.Graph() as graph:
            graph.output("value", TermBuilder(links, random=random).build([stated])[0])
        folded = evaluate(graph.module, {})["value"]
        return np.broadcast_to(folded.reshape(node.out_ports["Out"]), shape).copy()
    # LeCun's range keeps the variance of a weighted sum at that of its inputs.
    is_linked = links and user and user.port == "Weight"
    bound = math.sqrt(3 / links.fan(Side.OUT)) if links and is_linked else _PLAIN_RANGE
    return np.asarray((random.random(shape, np.float32) - 0.5) * (2 * bound), np.float32)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
