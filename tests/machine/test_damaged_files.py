"""Damaged files end in a RowcastError, or run, and never anything else."""

import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest

from rowcast import RowcastError
from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics import elf
from rowcast.intrinsics.disassembler import disassemble, lift
from rowcast.intrinsics.linker import link
from rowcast.intrinsics.machine import load_machine
from rowcast.intrinsics.object_file import checksum, read_object, write_object
from rowcast.intrinsics.objects import Object
from rowcast.targets.dsp.program import DspProgram
from tests.machine.random_programs import Generator, random_machine
from tests.machine.support import build, damaged

FIXTURES = Path(__file__).parent / "fixtures"
SOURCE = (FIXTURES / "accumulate.s").read_bytes()
OBJECT = (FIXTURES / "accumulate-v1.o").read_bytes()
WORDS = (
    b'{ } [ ] ( ) , ; : " \\ \\( \\@ = += - . 0 9 1.5 1e999 99999999999 r1 v1 m9 x true null '
    b"\xff \0 \\u0000 \\ud800 \xc2\xb2 f16( v( "
    b".if .else .endif .rept .endr .irp .macro .endm .set .include"
).split() + [b"", b" ", b"\n"] * 8


def use(program):
    if isinstance(program, Object):
        with suppress(RowcastError):
            disassemble(program)
            write_object(link([lift(program)], program.machine))
        loaded = DspProgram(program)
        inputs = {port.name: np.zeros(port.shape, port.dtype) for port in loaded.signature.inputs}
        loaded.run(inputs, max_cycles=10_000)


def assembly(random, folder):
    use(build(damaged(SOURCE, random, WORDS).decode(errors="replace")))


def machine_file(random, folder):
    content = (FIXTURES / "narrow-v1.toml").read_bytes()
    (folder / "m.toml").write_bytes(damaged(content, random, WORDS))
    use(build(SOURCE.decode(), load_machine(folder / "m.toml")))


def object_bytes(random, folder):
    use(read_object(damaged(OBJECT, random)))


def object_section(random, folder):
    """Damage that the checksum cannot see, as it is worked out afterwards."""
    *sections, last = elf.read_elf(OBJECT)
    index = random.randrange(len(sections))
    part = sections[index]
    if random.random() < 0.2:
        field = random.choice(["address", "info", "type", "reserved"])
        sections[index] = replace(part, **{field: random.getrandbits(random.choice([3, 32]))})
    else:
        alphabet = WORDS if part.name == ".rowcast" else None
        sections[index] = replace(part, content=damaged(part.content, random, alphabet))
    use(read_object(elf.write_elf([*sections, replace(last, content=checksum(sections))], 0)))


def machine_code(random, folder):
    """Wild addresses, counts and registers, which must not lead outside the simulator's memory."""
    machine = random_machine(random, [2048])
    program = link([Generator(random, machine).program()], machine)
    text = bytearray(program.text)
    for _ in range(random.randint(1, 20)):
        place = 16 * random.randrange(len(text) // 16)
        if random.random() < 0.2:
            text[place + random.randrange(6)] ^= 1 << random.randrange(8)
        else:
            edge = random.choice([0, 1 << 28, (1 << 28) + machine.sram_bytes, 1 << 30, 1 << 31])
            struct.pack_into("<I", text, place + 8, (edge + random.randint(-300, 300)) % 2**32)
    loaded = read_object(write_object(replace(program, text=bytes(text))))
    Simulator(loaded).run(max_cycles=100_000)


@pytest.mark.parametrize("scale", [1, pytest.param(40, marks=pytest.mark.sweep)])
@pytest.mark.parametrize(
    ("attempt", "count"),
    [
        (assembly, 500),
        (machine_file, 300),
        (object_bytes, 500),
        (object_section, 700),
        (machine_code, 60),
    ],
)
def test_damage_is_refused_or_harmless(attempt, count, scale, tmp_path):
    refused = 0
    for seed in range(count * scale):
        try:
            attempt(Random(seed), tmp_path)
        except RowcastError:
            refused += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    assert count * scale // 2 < refused < count * scale
