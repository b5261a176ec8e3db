"""Compiling and running small modules of LLVM IR."""

import re
from dataclasses import dataclass

from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics.linker import link
from rowcast.intrinsics.machine import load_machine
from rowcast.intrinsics.printer import format_unit
from rowcast.intrinsics.signature import Signature
from rowcast.intrinsics.table import INTRINSICS
from rowcast.targets.dsp.backend import compile_llvm

DSP = load_machine("dsp2048")


def module(text, machine=DSP):
    """Declares the intrinsics used, and spells out `$V` and `$M`, the vector and mask types."""
    used = sorted(set(re.findall(r"@llvm\.dsp\.([\w.]+)\(", text)) & INTRINSICS.keys())
    declarations = [INTRINSICS[name].llvm_declaration(machine.lanes) for name in used]
    text = text.replace("$V", f"<{machine.lanes} x i32>").replace(
        "$M", f"<{4 * machine.lanes} x i1>"
    )
    return "\n".join(['target datalayout = "e-p:32:32-i64:32-n32"', text, *declarations])


@dataclass
class Run:
    simulator: Simulator
    cycles: int
    listing: str

    def read(self, symbol, dtype, shape):
        return self.simulator.read(symbol, dtype, shape)


def run(text, machine=DSP, inputs=None, entry="main", **options):
    """Compiles with the checkers on, and runs from registers and memory full of junk."""
    unit = compile_llvm(text, machine, check=True, **options)
    simulator = Simulator(link([unit], machine, Signature(entry=entry)))
    simulator.scramble()
    for symbol, values in (inputs or {}).items():
        simulator.write(symbol, values)
    return Run(simulator, simulator.run(50_000_000).cycles, format_unit(unit))
