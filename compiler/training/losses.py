"""The loss of each sample of a batch, as `dsp` ops."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.types import DType
from rowcast.frontends.nnl.network import Network, Node
from rowcast.frontends.nnl.terms import Term

_TINY = 1e-30
"""Keeps the logarithm of a probability finite."""


def default_loss(target: DType) -> str:
    return "cross-entropy" if target == np.int32 else "squared-error"


def sample_losses(
    loss: str | None, network: Network, node: Node, output: b.Tensor, target: b.Tensor | None
) -> b.Tensor:
    """The losses at one output: [batch]. Those of a stream are the mean over its steps."""
    batch = output.shape[0]
    steps = output.shape[1] if network.is_stream(node) else 1
    output = output.reshape(batch, steps, -1)
    if target is None:
        return output.sum(2).mean(1)
    loss = loss or default_loss(target.dtype)
    if target.dtype == np.int32:
        is_class = target.reshape(batch, steps, 1) == b.iota(output.shape, 2)
        target = is_class.astype(np.float32)
    target = target.reshape(output.shape)
    if loss == "squared-error":
        error = output - target
        return (error * error).mean((1, 2))
    return _cross_entropy(output, target, gives_probabilities(network, node)).mean(1)


def _cross_entropy(output: b.Tensor, target: b.Tensor, is_probability: bool) -> b.Tensor:
    if output.shape[2] == 1:
        # One value stands for two classes. As a score, it is the first's against a 0.
        second = 1 - output if is_probability else b.zeros(output.shape)
        output = b.concatenate([output, second], 2)
        target = b.concatenate([target, 1 - target], 2)
    if is_probability:
        return -(target * b.log(output + _TINY)).sum(2)
    shifted = output - output.max(2, keepdims=True)
    return (target * (b.log(b.exp(shifted).sum(2, keepdims=True)) - shifted)).sum(2)


def gives_probabilities(network: Network, node: Node) -> bool:
    """Whether the formula behind an output is `v / Sum(v)`, or for one value a logistic curve."""
    port = "Out"
    for _ in network.nodes:
        if node.behaviour or len(network.incoming[node]) != 1:
            break
        source = network.incoming[node][0].source
        node, port = source.node, source.port
    if not node.behaviour or port not in node.behaviour.outputs:
        return False
    term = node.behaviour.outputs[port]
    while term.op == "reshape":
        term = term.operands[0]
    if np.prod(term.shape) == 1:
        return term.op == "logistic" or (term.op == "divide" and _is_logistic(*term.operands))
    return term.op == "divide" and _is_sum_of(term.operands[1], term.operands[0])


def _is_logistic(dividend: Term, divisor: Term) -> bool:
    parts = {term.constant or term.op for term in divisor.operands}
    return dividend.constant == 1 and divisor.op == "add" and parts == {1, "exponential"}


def _is_sum_of(total: Term, part: Term) -> bool:
    return (total.op, total.detail) == ("reduce", "add") and _is_same(total.operands[0], part)


def _is_same(first: Term, second: Term) -> bool:
    """Whether two terms are one formula, even if it is written out twice."""
    pairs, seen = [(first, second)], set()
    while pairs:
        one, other = pair = pairs.pop()
        if one is not other and pair not in seen:
            if (one.op, one.detail) != (other.op, other.detail):
                return False
            seen.add(pair)
            pairs += zip(one.operands, other.operands, strict=True)
    return True
