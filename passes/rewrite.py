"""Applies local rewrites until none matches.

A pattern looks at one op. It returns None without building anything, or builds the op's
replacement in front of it and returns that. It never erases: the driver does.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import OPS
from rowcast.dialects.read import Op, Value
from rowcast.passes.cleanup import TERMINATORS, Listener, cse, dce, is_dead, unheard
from rowcast.passes.manager import Pass
from rowcast.passes.settings import Settings

Replacement: TypeAlias = Tensor | Value | Sequence[Tensor | Value]
Rule: TypeAlias = Callable[[Op], Replacement | None]

MAX_SWEEPS = 64
"""Every rewrite is sound by itself, so stopping early costs speed and never correctness."""
_REACH = 3
"""How many ops below a change are tried again: the depth of the deepest usual pattern."""


@dataclass(frozen=True)
class Pattern:
    """A rule, and the names of the ops that it is tried on."""

    roots: tuple[str, ...]
    rule: Rule


def pattern(*roots: str) -> Callable[[Rule], Pattern]:
    return lambda rule: Pattern(roots, rule)


@dataclass(frozen=True)
class PatternPass(Pass):
    patterns: tuple[Pattern, ...] = ()


def pattern_pass(
    name: str, summary: str, patterns: Sequence[Pattern], after: str = Pass.after
) -> Pass:
    """A pass that applies patterns, and leaves no dead or repeated op behind."""

    def run(module: ir.Module, _settings: Settings) -> None:
        rewrite_and_clean(module, patterns)

    return PatternPass(name, summary, run, after, patterns=tuple(patterns))


def rewrite_and_clean(module: ir.Module, patterns: Sequence[Pattern]) -> None:
    """The first sweep tries every op, and each later one only those near a change.

    Patterns ask who else uses a value, so equal values are merged between sweeps.
    """
    rules, due = _by_root(patterns), None
    for _ in range(MAX_SWEEPS):
        changes = _Changes()
        _sweep(module.body, rules, due, changes)
        if not changes.near:
            return
        cse(module, changes.add)
        dce(module, changes.add)
        due = changes.near


def _address(op: Op) -> int:
    """An op's own hash changes with its operands. All ops without results share an address."""
    results = op.results
    return hash(results[0]) if len(results) else 0


class _Changes:
    def __init__(self) -> None:
        self.near: set[int] = set()
        """Ops by address, since some may be erased before the next sweep."""

    def add(self, *values: Value) -> None:
        """These values are new, or have gained or lost a use."""
        self.near.update(map(_address, filter(None, map(read.producer, values))))
        front = {value for value in values if not read.producer(value, "dsp.constant")}
        for _ in range(_REACH):
            users = [user for value in front for user in read.users(value)]
            users += [user.parent for user in users if user.name in TERMINATORS]
            self.near.update(map(_address, users))
            front = {result for user in users for result in read.results_of(user)}


def replace(op: Op, replacement: Replacement, changed: Listener = unheard) -> None:
    """Redirect the uses of an op's results, then erase it and whatever only it needed."""
    results = replacement if isinstance(replacement, Sequence) else [replacement]
    with build.before(op):
        values = [build.value_of(result) for result in results]
    for old, new in zip(op.results, values, strict=True):
        if old.type != new.type:
            raise TypeError(f"a {new.type} cannot replace the {old.type} of {op.name}")
        old.replace_all_uses_with(new)
    changed(*values)
    _erase_with_operands(op, changed)


def _erase_with_operands(op: Op, changed: Listener) -> None:
    """Only ops that come before `op` are erased, so a sweep never meets one of them again."""
    pending = [op]
    while pending:
        current = pending.pop()
        operands = read.operands_of(current)
        sources = dict.fromkeys(filter(None, map(read.producer, operands)))
        current.erase()
        changed(*operands)
        pending += filter(is_dead, sources)


def _by_root(patterns: Iterable[Pattern]) -> Mapping[str, list[Rule]]:
    rules = defaultdict(list)
    for candidate in patterns:
        for root in candidate.roots:
            rules[root].append(candidate.rule)
    return dict(rules)


def _sweep(
    block: ir.Block, rules: Mapping[str, list[Rule]], due: set[int] | None, changes: _Changes
) -> None:
    for op in read.ops_in(block):
        name = op.name
        if name not in OPS:
            for inner in read.blocks_of(op):
                _sweep(inner, rules, due, changes)
        if name not in rules:
            continue
        if due is not None and (address := _address(op)) not in due and address not in changes.near:
            continue
        with build.before(op) as builder:
            attempts = (rule(op) for rule in rules[name])
            replacement = next((found for found in attempts if found is not None), None)
        if replacement is not None:
            changes.near.update(map(_address, builder.made))
            replace(op, replacement, changes.add)
