"""Builds the `dsp` ops of one block.

Every tensor has a leading axis: of size 1 if all samples share its value, and else of their number.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.types import Shape
from rowcast.frontends.nnl import expansion
from rowcast.frontends.nnl.behaviour import Behaviour
from rowcast.frontends.nnl.links import Links
from rowcast.frontends.nnl.terms import Term, in_order
from rowcast.passes.autodiff import with_rule


def _twice_sinh(x: b.Tensor) -> b.Tensor:
    """Sinh and Cosh take this of half their argument, and so overflow no sooner than they must."""
    return b.expm1(x) - b.expm1(-x)


_COMPOSITES: dict[str, Callable[..., b.Tensor]] = {
    # These are differentiated. The forms in `composites/functions.py` go through `abs` and `sign`,
    # which would give sinh a slope of 0 at 0, and cosh one that cancels to noise near 0.
    "sinh": lambda x: _twice_sinh(x * 0.5) * ((b.exp(x * 0.5) + b.exp(x * -0.5)) * 0.5),
    "cosh": lambda x: _twice_sinh(x * 0.5) * 0.5 * _twice_sinh(x * 0.5) + 1,
    "select": b.where,
    "convert": lambda x: x.astype(np.float32),
    # An element that its branch does not choose may hold anything that keeps derivatives finite.
    "guard": lambda condition, x: b.where(condition, x, 1.0),
}
_DIRECTIONS = ("LT", "LE", "GT", "GE", "EQ", "NE")


@dataclass(frozen=True)
class TermBuilder:
    """What the leaves of a block's terms stand for."""

    links: Links | None
    ports: Mapping[str, b.Tensor] = field(default_factory=dict)
    step: b.Tensor | None = None
    deltas: Mapping[str, b.Tensor] = field(default_factory=dict)
    known: Mapping[Term, b.Tensor] = field(default_factory=dict)
    random: np.random.Generator | None = None
    differentiable: bool = False

    def build(self, roots: Sequence[Term]) -> list[b.Tensor]:
        built = dict(self.known)
        for term in in_order(roots, known=built):
            built[term] = self._build(term, [built[operand] for operand in term.operands])
        return [built[term] for term in roots]

    def _build(self, term: Term, operands: list[b.Tensor]) -> b.Tensor:
        if not operands:
            return self._leaf(term)
        x = operands[0]
        match term.op:
            case "weigh" | "pool" | "spread" | "collect":
                return self._linked(term, operands)
            case "reshape":
                return x.reshape(x.shape[0], *term.shape)
            case "broadcast":
                return _broadcast(x, term.shape)
            case "row":
                return x[:, term.detail]
            case "reduce":
                return b.reduce(x, term.detail, range(1, x.ndim))
            case "guard" if not self.differentiable:
                return _broadcast(operands[1], term.shape)
        aligned = [_with_rank(operand, len(term.shape)) for operand in operands]
        if term.op in _DIRECTIONS:
            return b.compare(aligned[0], aligned[1], term.op)
        if term.op in _COMPOSITES:
            return _COMPOSITES[term.op](*aligned)
        return b.elementwise(term.op, *aligned)

    def _leaf(self, term: Term) -> b.Tensor:
        if term.op == "constant":
            return b.constant([term.detail], np.float32)
        if term.op == "step":
            assert self.step is not None
            return self.step
        if term.op == "random":
            assert self.random is not None
            distribution, first, second = term.detail
            shape = (1, *term.shape)
            if distribution == "Uniform":
                return b.constant(first + (second - first) * self.random.random(shape), np.float32)
            return b.constant(first + second * self.random.standard_normal(shape), np.float32)
        return (self.ports if term.op == "port" else self.deltas)[term.detail]

    def _linked(self, term: Term, operands: list[b.Tensor]) -> b.Tensor:
        assert self.links is not None
        assert term.side is not None
        match term.op:
            case "weigh":
                return expansion.weigh(self.links, *operands)
            case "pool":
                return expansion.pool(self.links, operands[0], term.detail)
            case "spread":
                side = term.operands[0].side
                return expansion.spread(self.links, operands[0], side, guarded=self.differentiable)
        return expansion.collect(self.links, operands[0], term.detail, term.side)


def _with_rank(x: b.Tensor, rank: int) -> b.Tensor:
    return x.reshape(x.shape[0], *[1] * (rank + 1 - x.ndim), *x.shape[1:])


def _broadcast(x: b.Tensor, shape: Shape) -> b.Tensor:
    return b.broadcast_to(_with_rank(x, len(shape)), (x.shape[0], *shape))


def _for_each_sample(x: b.Tensor, samples: int) -> b.Tensor:
    return b.broadcast_to(x, (samples, *x.shape[1:]))


@dataclass(frozen=True)
class BlockBuilder:
    """Builds one instance for a number of samples."""

    name: str
    behaviour: Behaviour
    samples: int
    differentiable: bool

    def build(
        self, ports: Mapping[str, b.Tensor], step: b.Tensor, presence: b.Tensor
    ) -> dict[str, b.Tensor]:
        """The value at each out-port. `presence` is 0 for a sample that only fills the batch."""
        arguments = [*(ports[name] for name in self.behaviour.inputs), step, presence]
        if self.differentiable and self.behaviour.deltas:
            results = with_rule(self.name, self._forward, self._port_deltas, arguments)
        else:
            results = self._forward(arguments)
        return dict(zip(self.behaviour.outputs, results, strict=True))

    def _forward(self, arguments: list[b.Tensor]) -> list[b.Tensor]:
        weighted_sum = self.behaviour.weighted_sum
        if not (self.differentiable and weighted_sum and self.behaviour.sum_delta):
            return self._outputs(arguments)
        total = _for_each_sample(self._terms(arguments).build([weighted_sum])[0], self.samples)
        return with_rule(
            f"{self.name}.formula", self._outputs, self._sum_delta, [*arguments, total]
        )

    def _terms(self, arguments: list[b.Tensor]) -> TermBuilder:
        """`arguments` are the in-ports, the step, the presence, and perhaps the weighted sum."""
        behaviour = self.behaviour
        ports = dict(zip(behaviour.inputs, arguments, strict=False))
        step, _, *rest = arguments[len(ports) :]
        known = {behaviour.weighted_sum: rest[0]} if behaviour.weighted_sum and rest else {}
        return TermBuilder(
            behaviour.links, ports, step, known=known, differentiable=self.differentiable
        )

    def _outputs(self, arguments: list[b.Tensor]) -> list[b.Tensor]:
        results = self._terms(arguments).build(list(self.behaviour.outputs.values()))
        return [_for_each_sample(result, self.samples) for result in results]

    def _port_deltas(
        self, arguments: list[b.Tensor], deltas: list[b.Tensor]
    ) -> dict[int, b.Tensor]:
        inputs = list(self.behaviour.inputs)
        stated = {inputs.index(name): term for name, term in self.behaviour.deltas.items()}
        return self._gradients(stated, arguments, deltas)

    def _sum_delta(self, arguments: list[b.Tensor], deltas: list[b.Tensor]) -> dict[int, b.Tensor]:
        assert self.behaviour.sum_delta is not None
        return self._gradients({len(arguments) - 1: self.behaviour.sum_delta}, arguments, deltas)

    def _gradients(
        self, stated: Mapping[int, Term], arguments: list[b.Tensor], deltas: list[b.Tensor]
    ) -> dict[int, b.Tensor]:
        """`backward:` speaks of one sample, so the gradient of a shared value is a sum."""
        named = dict(zip(self.behaviour.outputs, deltas, strict=True))
        builder = replace(self._terms(arguments), deltas=named, differentiable=False)
        presence = arguments[len(self.behaviour.inputs) + 1]
        gradients = {}
        for index, gradient in zip(stated, builder.build(list(stated.values())), strict=True):
            each = _for_each_sample(gradient, self.samples)
            if presence.shape[0] > 1:
                # A filler's DeltaOut is 0, but a stated formula of that may be anything, even NaN.
                each = b.where(_with_rank(presence, each.ndim - 1) > 0, each, 0.0)
            is_shared = arguments[index].shape[0] < self.samples
            gradients[index] = each.sum(0, keepdims=True) if is_shared else each
        return gradients
