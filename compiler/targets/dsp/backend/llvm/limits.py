"""Refuses the modules that would overflow LLVM's stack, or keep it busy for ever."""

import re
from graphlib import CycleError, TopologicalSorter

import llvmlite.binding as llvm

from rowcast.intrinsics.machine import PROGRAM_BUNDLES
from rowcast.support.errors import FormatError, LimitError

_DEEPEST_NESTING = 200
_LONGEST_CHAIN = 5000
_MOST_INLINED_LINES = 16 * PROGRAM_BUNDLES
"""Far more lines of IR than program memory could hold instructions."""

_STRING_OR_COMMENT = re.compile(r'(?P<name>%"[^"]*")|"[^"]*"|;[^\r\n]*')
_BRACKETS = {**dict.fromkeys(b"([{<", 1), **dict.fromkeys(b")]}>", -1)}
_NOT_BRACKETS = bytes(set(range(256)) - set(_BRACKETS))
_NODE = r'!\d+|%"[^"]*"|%[-\w$.]+'
_DEFINITION = re.compile(rf"({_NODE})\s*=\s*(?=type\b|distinct\b|!)")
_FUNCTION = re.compile(r'^define [^@\n]*@("[^"\n]*"|[-\w$.]+)\((.*?)^}', re.MULTILINE | re.DOTALL)
_CALLEE = re.compile(r'\bcall [^@\n]*@("[^"\n]*"|[-\w$.]+)\(')


def check_depth(text: str, name: str) -> None:
    """LLVM recurses on brackets, and on types and metadata that name one another."""
    code = _STRING_OR_COMMENT.sub(lambda found: found["name"] or "", text)
    depth = 0
    for bracket in code.encode(errors="replace").translate(None, _NOT_BRACKETS).replace(b"<>", b""):
        depth = max(0, depth + _BRACKETS[bracket])
        if depth > _DEEPEST_NESTING:
            raise FormatError(f"{name}: brackets nest more than {_DEEPEST_NESTING} deep")

    pieces = _DEFINITION.split(code)
    bodies = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    if len(bodies) > _LONGEST_CHAIN and _longest_chain(bodies) > _LONGEST_CHAIN:
        raise LimitError(f"{name}: types or metadata nest more than {_LONGEST_CHAIN:,} deep")


def _longest_chain(bodies: dict[str, str]) -> int:
    """The most definitions in a row, each named in the body of the one before. A cycle is
    followed once round."""
    lengths: dict[str, int] = {}
    named: dict[str, list[str]] = {}
    waiting = list(reversed(bodies))
    while waiting:
        node = waiting[-1]
        if node not in named:
            named[node] = [other for other in re.findall(_NODE, bodies[node]) if other in bodies]
            waiting += [other for other in named[node] if other not in named]
            continue
        waiting.pop()
        if node not in lengths:
            lengths[node] = 1 + max((lengths.get(other, 0) for other in named[node]), default=0)
    return max(lengths.values())


def check_inlining(module: llvm.ModuleRef, name: str) -> None:
    """Functions that each inline the one before twice would keep LLVM busy for ever."""
    inlined = {
        function.name
        for function in module.functions
        if any(b"alwaysinline" in attribute for attribute in function.attributes)
    }
    if len(inlined) < 2:
        return
    bodies = {found[1].strip('"'): found[2] for found in _FUNCTION.finditer(str(module))}
    callees = {}
    for function, body in bodies.items():
        called = (callee.strip('"') for callee in _CALLEE.findall(body))
        callees[function] = [callee for callee in called if callee in inlined]
    try:
        order = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        raise FormatError(
            f"{name}: @{error.args[1][0]} is recursive, and marked alwaysinline"
        ) from None
    lines: dict[str, int] = {}
    for function in order:
        lines[function] = bodies.get(function, "").count("\n")
        lines[function] += sum(lines[callee] for callee in callees.get(function, ()))
        if lines[function] > _MOST_INLINED_LINES:
            raise LimitError(f"{name}: inlining makes @{function} too large for program memory")
