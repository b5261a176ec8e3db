"""Joins the plans of several models, or of several versions of one, behind a choice at run time.

A call runs one of them, so they share the workspace. They also share equal kernels and constants.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rowcast.passes.plan.steps import (
    Buffer,
    If,
    Load,
    Role,
    Scalar,
    Step,
    View,
    buffers_of,
    redirect,
    walk,
)

_LAYER = "(choice)"


@dataclass(frozen=True)
class Case:
    """Steps that run when some i32 ports lie within bounds."""

    steps: list[Step]
    bounds: Mapping[Buffer, tuple[int, ...]]
    calls: int = 1
    """How often it runs, relative to the others."""


def joined(cases: Sequence[Case]) -> list[Step]:
    """The cases' bounds come from cutting one box in two, again and again."""
    steps = _choice(cases, {}, min(case.calls for case in cases))
    constants: dict[object, Buffer] = {}
    shared = {
        buffer: constants.setdefault(
            (buffer.dtype, hashlib.sha256(buffer.data.data).digest()), buffer
        )
        for buffer in buffers_of(steps)
        if buffer.role is Role.CONSTANT and buffer.data is not None
    }
    redirect(list(walk(steps)), shared)
    return steps


def _choice(cases: Sequence[Case], loaded: Mapping[Buffer, Scalar], rarest: int) -> list[Step]:
    if len(cases) == 1:
        return cases[0].steps
    splits = []
    for port in set.intersection(*(set(case.bounds) for case in cases)):
        for threshold in {case.bounds[port][0] for case in cases}:
            above = [case for case in cases if case.bounds[port][0] >= threshold]
            below = [case for case in cases if case.bounds[port][1] < threshold]
            if above and below and len(above) + len(below) == len(cases):
                splits.append(
                    ((abs(len(above) - len(below)), port.name, threshold), port, above, below)
                )
    (*_, threshold), port, above, below = min(splits, key=lambda split: split[0])
    scalars = {port: Scalar(), **loaded}
    then, otherwise = (_choice(side, scalars, rarest) for side in (above, below))
    calls = tuple(round(side[0].calls / rarest) if len(side) == 1 else 1 for side in (above, below))
    load: list[Step] = [] if port in loaded else [Load(scalars[port], View(port), _LAYER)]
    return [*load, If(scalars[port], then, otherwise, _LAYER, threshold, calls)]
