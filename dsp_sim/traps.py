"""Says why the core stopped, and where."""

from dataclasses import dataclass

from rowcast.dsp_sim.core.records import Status
from rowcast.intrinsics.disassembler import decode_text
from rowcast.intrinsics.objects import TEXT, Object
from rowcast.intrinsics.printer import format_bundle
from rowcast.intrinsics.rules import broken_rule
from rowcast.intrinsics.signature import Signature
from rowcast.support.errors import TrapError
from rowcast.support.integers import wrap

_CAUSES = {
    Status.CYCLE_LIMIT: "the program ran past the limit of {value:,} cycles (see --max-cycles)",
    Status.OUTSIDE_PROGRAM: "control went to bundle {value}, outside the program",
    Status.OUTSIDE_MEMORY: "an access of {detail} bytes at {value:#x} is outside memory",
    Status.MISALIGNED: "the address {value:#x} is not aligned to {detail} bytes",
    Status.TRANSFER_WRITES_IT: "an access at {value:#x} touches bytes that unfinished "
    "transfer {detail} writes",
    Status.TRANSFER_READS_IT: "a store at {value:#x} changes bytes that unfinished "
    "transfer {detail} reads",
    Status.TRANSFER_OUTSIDE_MEMORY: "a transfer spans {value:#x} to {detail:#x}, outside memory",
    Status.TRANSFER_WITHIN_DRAM: "a transfer from {detail:#x} to {value:#x} is from DRAM to DRAM",
    Status.TRANSFER_TOO_LARGE: "a transfer moves more bytes than DRAM holds",
    Status.UNKNOWN_TICKET: "a wait names transfer {value}, but only {detail} have been queued",
    Status.STACK_OVERFLOW: "stack overflow: calls nest too deeply for the {value:,} bytes of SRAM "
    "that the data leave",
}
_ABOUT_AN_ADDRESS = (Status.MISALIGNED, Status.TRANSFER_WRITES_IT, Status.TRANSFER_READS_IT)


@dataclass(frozen=True)
class Fault:
    status: Status
    bundle: int
    cycle: int
    layer: int
    value: int
    detail: int


class Trap(TrapError):
    """The simulated core stopped before the program returned."""

    fault: Fault


def describe(fault: Fault, program: Object, signature: Signature) -> Trap:
    bundle = decode_text(program, range(fault.bundle, fault.bundle + 1))[0]
    if fault.status is Status.ILLEGAL_BUNDLE:
        cause = broken_rule(bundle, program.machine) or ""
    elif fault.status is Status.TRAP_INSTRUCTION:
        cause = signature.traps.get(fault.value, f"trap {wrap(fault.value)}")
    else:
        cause = _CAUSES[fault.status].format(value=fault.value, detail=fault.detail)
    if fault.status in _ABOUT_AN_ADDRESS:
        cause += _datum_at(program, fault.value)
    layer = f", layer '{signature.layer_name(fault.layer)}'" if fault.layer else ""
    trap = Trap(
        f"{cause}; at bundle {fault.bundle}{_label_before(program, fault.bundle)}{layer}, "
        f"cycle {fault.cycle:,}: {format_bundle(bundle)}"
    )
    trap.fault = fault
    return trap


def _label_before(program: Object, bundle: int) -> str:
    functions = [
        (symbol.value, name)
        for name, symbol in program.symbols.items()
        if symbol.section == TEXT and symbol.value <= bundle and not name.startswith(".L")
    ]
    if not functions:
        return ""
    start, name = max(functions)
    return f" ({name}+{bundle - start})"


def _datum_at(program: Object, address: int) -> str:
    for name, symbol in program.symbols.items():
        if symbol.section != TEXT and 0 <= address - symbol.value < symbol.size:
            return f" ({name}+{address - symbol.value})"
    return ""
