"""The one stage that LLVM itself runs: verify the IR, inline, and put loops in a regular form.

The passes are few on purpose. None of them hoists, unrolls or merges vector operations, so the
order that the producer chose to keep register pressure low reaches the scheduler unchanged.
"""

import functools
import re
import threading
from graphlib import CycleError, TopologicalSorter

import llvmlite.binding as llvm

from rowcast.intrinsics.errors import FormatError, LimitError
from rowcast.intrinsics.machine import PROGRAM_BUNDLES

_LONGEST_MESSAGE = 400
_DEEPEST_NESTING = 200
_BRACKETS = {**dict.fromkeys(b"([{<", 1), **dict.fromkeys(b")]}>", -1)}
_OPTNONE = re.compile(r"^((?:attributes|define) .*) optnone\b", re.MULTILINE)
_FUNCTION = re.compile(r'^define [^@\n]*@("[^"\n]*"|[-\w$.]+)\((.*?)^}', re.MULTILINE | re.DOTALL)
_CALLEE = re.compile(r'\bcall [^@\n]*@("[^"\n]*"|[-\w$.]+)\(')
# Far more lines of IR than program memory could hold instructions.
_MOST_INLINED_LINES = 16 * PROGRAM_BUNDLES
_lock = threading.Lock()


def optimize(text: str, name: str) -> str:
    """Gives the verified and simplified module as LLVM prints it. `name` is for messages."""
    with _lock:
        target, context = _target_machine(), llvm.create_context()
        with _parse(text, name, context) as module:
            _check_inlining(module, name)
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            _passes().run(module, llvm.create_pass_builder(target, options))
            return str(module)


def _parse(text: str, name: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    if "\0" in text:
        raise FormatError(f"{name}: this is not LLVM IR text; for bitcode, run llvm-dis first")
    _check_nesting(text, name)
    # LLVM's passes skip a function marked `optnone`, as clang -O0 marks them all.
    text = _OPTNONE.sub(r"\1", text) if "optnone" in text else text
    try:
        module = llvm.parse_assembly(text.removeprefix("\ufeff"), context)
        module.verify()
    except (RuntimeError, UnicodeError) as error:
        detail = str(error).removeprefix("LLVM IR parsing error\n").replace("<string>:", "line ")
        raise FormatError(f"{name}: invalid LLVM IR: {detail[:_LONGEST_MESSAGE].strip()}") from None
    return module


def _check_nesting(text: str, name: str) -> None:
    """LLVM's parser recurses on brackets, and would overflow its stack."""
    if len(text) < _DEEPEST_NESTING:
        return
    others = bytes(set(range(256)) - set(_BRACKETS))
    depth = 0
    for bracket in text.encode(errors="replace").translate(None, others).replace(b"<>", b""):
        depth = max(0, depth + _BRACKETS[bracket])
        if depth > _DEEPEST_NESTING:
            raise FormatError(f"{name}: brackets nest more than {_DEEPEST_NESTING} deep")


def _check_inlining(module: llvm.ModuleRef, name: str) -> None:
    """Functions that each inline the one before twice would keep LLVM busy for ever."""
    inlined = {
        function.name
        for function in module.functions
        if any(b"alwaysinline" in attribute for attribute in function.attributes)
    }
    if len(inlined) < 2:
        return
    bodies = {found[1].strip('"'): found[2] for found in _FUNCTION.finditer(str(module))}
    callees = {
        function: [each for call in _CALLEE.findall(body) if (each := call.strip('"')) in inlined]
        for function, body in bodies.items()
    }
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


def _passes() -> llvm.ModulePassManager:
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_simplify_cfg_pass()
    passes.add_lower_switch_pass()
    passes.add_dead_code_elimination_pass()
    return passes


@functools.cache
def _target_machine() -> llvm.TargetMachine:
    """The passes need some target. NVPTX alone ignores a function's `target-cpu`; the others
    abort the process on one that they do not know."""
    llvm.initialize_all_targets()
    # With this upgrade on, the parser aborts on an invalid module that has debug information.
    llvm.set_option("rowcast", "--disable-auto-upgrade-debug-info")
    return llvm.Target.from_triple("nvptx").create_target_machine()
