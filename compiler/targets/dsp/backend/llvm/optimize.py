"""The one stage that LLVM itself runs: verify the IR, inline, and put loops in a regular form.

The passes are few on purpose. None of them hoists, unrolls or merges vector operations, so the
order that the producer chose to keep register pressure low reaches the scheduler unchanged.
"""

import functools
import re
import threading
from contextlib import ExitStack

import llvmlite.binding as llvm

from rowcast.support.errors import FormatError
from rowcast.targets.dsp.backend.llvm.limits import check_depth, check_inlining

_LONGEST_MESSAGE = 400
_OPTNONE = re.compile(r"^((?:attributes|define) .*) optnone\b", re.MULTILINE)
_lock = threading.Lock()


def optimize(text: str, name: str = "module") -> str:
    """Gives the verified and simplified module as LLVM prints it. `name` is for messages."""
    with _lock:
        target, context = _target_machine(), llvm.create_context()
        with _parse(text, name, context) as module:
            check_inlining(module, name)
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            _passes().run(module, llvm.create_pass_builder(target, options))
            return str(module)


def _parse(text: str, name: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    if "\0" in text:
        raise FormatError(f"{name}: this is not LLVM IR text; for bitcode, run llvm-dis first")
    check_depth(text, name)
    # LLVM's passes skip a function marked `optnone`, as clang -O0 marks them all.
    text = _OPTNONE.sub(r"\1", text) if "optnone" in text else text
    try:
        with ExitStack() as unless_valid:  # The collector could free the context before it.
            module = llvm.parse_assembly(text.removeprefix("\ufeff"), context)
            unless_valid.callback(module.close)
            module.verify()
            unless_valid.pop_all()
    except (RuntimeError, UnicodeError) as error:
        detail = str(error).removeprefix("LLVM IR parsing error\n").replace("<string>:", "line ")
        raise FormatError(f"{name}: invalid LLVM IR: {detail[:_LONGEST_MESSAGE].strip()}") from None
    return module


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
