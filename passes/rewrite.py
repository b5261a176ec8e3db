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
from rowcast.dialects.read import Op, Value
from rowcast.passes.cleanup import cse, dce, is_dead
from rowcast.passes.manager import Pass

Replacement: TypeAlias = Tensor | Value | Sequence[Tensor | Value]
Rule: TypeAlias = Callable[[Op], Replacement | None]

MAX_SWEEPS = 64
"""Every rewrite is sound by itself, so stopping early costs speed and never correctness."""


@dataclass(frozen=True)
class Pattern:
    """A rule, and the names of the ops that it is tried on."""

    roots: tuple[str, ...]
    rule: Rule


def pattern(*roots: str) -> Callable[[Rule], Pattern]:
    return lambda rule: Pattern(roots, rule)


def pattern_pass(name: str, summary: str, patterns: Sequence[Pattern]) -> Pass:
    """A pass that applies patterns, and leaves no dead or repeated op behind."""
    return Pass(name, summary, lambda module, _: rewrite_and_clean(module, patterns))


def rewrite_and_clean(module: ir.Module, patterns: Sequence[Pattern]) -> None:
    """Patterns ask who else uses a value, so equal values are merged between sweeps."""
    rules = _by_root(patterns)
    for _ in range(MAX_SWEEPS):
        if not _sweep(module.body, rules):
            return
        cse(module)
        dce(module)


def apply_patterns(root: ir.Module | Op, patterns: Iterable[Pattern]) -> bool:
    """Rewrite everything inside `root`, and say whether anything changed."""
    rules = _by_root(patterns)
    changed = False
    for _ in range(MAX_SWEEPS):
        if not any([_sweep(block, rules) for block in read.blocks_of(root.operation)]):  # noqa: C419
            break
        changed = True
    return changed


def replace(op: Op, replacement: Replacement) -> None:
    """Redirect the uses of an op's results, then erase it and whatever only it needed."""
    results = replacement if isinstance(replacement, Sequence) else [replacement]
    with build.before(op):
        values = [build.value_of(result) for result in results]
    for old, new in zip(op.results, values, strict=True):
        if old.type != new.type:
            raise TypeError(f"a {new.type} cannot replace the {old.type} of {op.name}")
        old.replace_all_uses_with(new)
    _erase_with_operands(op)


def _erase_with_operands(op: Op) -> None:
    """Only ops that come before `op` are erased, so a sweep never meets one of them again."""
    pending = [op]
    while pending:
        current = pending.pop()
        sources = dict.fromkeys(filter(None, map(read.producer, current.operands)))
        current.erase()
        pending += filter(is_dead, sources)


def _by_root(patterns: Iterable[Pattern]) -> Mapping[str, list[Rule]]:
    rules = defaultdict(list)
    for candidate in patterns:
        for root in candidate.roots:
            rules[root].append(candidate.rule)
    return dict(rules)


def _sweep(block: ir.Block, rules: Mapping[str, list[Rule]]) -> bool:
    changed = False
    for op in read.ops_in(block):
        for inner in read.blocks_of(op):
            changed |= _sweep(inner, rules)
        if op.name not in rules:
            continue
        with build.before(op):
            attempts = (rule(op) for rule in rules[op.name])
            replacement = next((found for found in attempts if found is not None), None)
        if replacement is not None:
            replace(op, replacement)
            changed = True
    return changed
