"""The native simulator against the NumPy reading of the machine."""

from random import Random

import numpy as np
import pytest

from rowcast.dsp_sim.simulator import Simulator
from rowcast.dsp_sim.traps import Trap
from rowcast.intrinsics.assembler import assemble
from rowcast.intrinsics.assembly import Bundle, Label, M, R, Unit, V
from rowcast.intrinsics.disassembler import disassemble
from rowcast.intrinsics.linker import link
from rowcast.intrinsics.object_file import read_object, write_object
from rowcast.intrinsics.opcode import OperandKind
from tests.machine.random_programs import (
    COMPUTING,
    MEMORY_BYTES,
    Generator,
    awkward_bytes,
    instruction,
    random_machine,
)
from tests.machine.reference import Reference, Trapped
from tests.machine.reference_values import compute
from tests.machine.support import changed, loaded

FILES = {
    OperandKind.REGISTER: R[1:],
    OperandKind.SCALAR: R[1:],
    OperandKind.VECTOR: V,
    OperandKind.MASK: M,
}
WIDTHS = [512, 1024, 2048, 4096]


def random_content(numbers, register, vector_bytes):
    if register.file == "m":
        return 255 * numbers.integers(2, size=vector_bytes, dtype=np.uint8)
    return awkward_bytes(numbers, 4 if register.file == "r" else vector_bytes)


@pytest.mark.parametrize(
    "bits", [2048, 512, *(pytest.param(bits, marks=pytest.mark.sweep) for bits in (1024, 4096))]
)
def test_each_instruction_gives_what_numpy_gives(bits):
    machine, numbers = changed(vector_bits=bits), np.random.default_rng(bits)
    pool = awkward_bytes(numbers, 1 << 16).view(np.uint32)
    for opcode in (each for each in COMPUTING if each.inputs):
        operands = [FILES[kind][place] for place, kind in enumerate(opcode.operands)]
        results, inputs = operands[: len(opcode.results)], operands[len(opcode.results) :]
        code = [Bundle([instruction(opcode.name, *operands)]), Bundle([instruction("ret")])]
        simulator = Simulator(link([Unit([Label("main"), *code])], machine))
        for _ in range(12 if inputs[0].file != "r" else 60):
            for register in operands:
                view = simulator.register(register)
                view[:] = numbers.choice(pool, len(view) // 4).view(np.uint8)
                if register.file == "m":
                    view[:] = 255 * (view & 1)
            values = [simulator.register(register).copy() for register in inputs]
            simulator.run()
            expected = compute(opcode.name, values, machine.vector_bytes)
            for register, wanted in zip(results, expected, strict=True):
                found = simulator.register(register).tobytes()
                assert found == wanted.tobytes().ljust(len(found), b"\0"), (opcode.name, values)


@pytest.mark.parametrize(
    ("name", "dtype", "total", "x", "y", "expected"),
    [
        # The product is 1 + 2^-11 + 2^-24, halfway between two floats. The tiny sum decides.
        ("vfmac.40", np.float32, 2.0**-80, 1 + 2**-12, 1 + 2**-12, 1 + 2**-11 + 2**-23),
        # 3 * 683 is 2049, halfway between 2048 and 2050. Through fp32, 2^-24 would be lost.
        ("vfmac.20", np.float16, 2.0**-24, 3, 683, 2050),
        ("vfmac.20", np.float16, -(2.0**-24), 7, 293, 2050),
    ],
)
def test_multiply_accumulate_rounds_once(name, dtype, total, x, y, expected):
    simulator = loaded(f"{name} v0, v0, v1, v2")
    for register, value in zip(V, (total, x, y), strict=False):
        simulator.register(register).view(dtype)[:] = value
    simulator.run()
    assert (simulator.register(V[0]).view(dtype) == expected).all()


def agree_on(seed, widths):
    """Run one random program both ways. Gives whether it returned."""
    random, numbers = Random(seed), np.random.default_rng(seed)
    machine = random_machine(random, widths)
    unit = Generator(random, machine).program()
    program = read_object(write_object(link([unit], machine)))
    simulator = Simulator(program)
    bundles = [item for item in unit.text if isinstance(item, Bundle)]
    labels = {name: symbol.value for name, symbol in program.symbols.items()}
    reference = Reference(machine, bundles, labels, 2 * MEMORY_BYTES)
    memories = [
        (reference.sram, simulator.memories.sram),
        (reference.dram, simulator.memories.dram[: len(reference.dram)]),
    ]
    for plain, native in memories:
        plain[:] = native[:] = np.resize(awkward_bytes(numbers, 4 * 1021), len(plain))
    for register in (*R[1:6], *V[:5], *M[:3]):
        reference.registers[register] = random_content(numbers, register, machine.vector_bytes)
        simulator.register(register)[:] = reference.registers[register]

    try:
        cycles = reference.run()
    except Trapped:
        with pytest.raises(Trap) as trap:
            simulator.run()
        assert trap.value.fault.bundle == reference.pc, seed
        return False
    profile = simulator.run()
    assert profile.cycles == cycles == profile.total.cycles == profile.bundle_cycles.sum(), seed
    if not machine.serial:
        assert cycles == profile.total.bundles + sum(profile.total.stalls.values()), seed
    for register, value in reference.registers.items():
        assert simulator.register(register).tobytes() == value.tobytes(), (seed, register)
    assert all(np.array_equal(plain, native) for plain, native in memories), seed
    return True


def test_random_programs_agree_on_values_cycles_and_traps():
    returned = [agree_on(seed, [512, 2048]) for seed in range(120)]
    assert 40 < sum(returned) < 110


@pytest.mark.sweep
def test_many_random_programs_agree_at_every_width():
    assert sum(agree_on(seed, WIDTHS) for seed in range(1000, 4000)) > 1000


@pytest.mark.parametrize("seed", range(10))
def test_random_programs_survive_disassembly(seed):
    random = Random(seed)
    machine = random_machine(random, WIDTHS)
    program = link([Generator(random, machine).program()], machine)
    listing = disassemble(read_object(write_object(program)))
    again = link([assemble(listing, machine)], machine)
    assert again.text == program.text
    assert disassemble(again) == listing
