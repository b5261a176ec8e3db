"""Shortcuts from a few lines of assembly to a simulator."""

from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics.assembler import assemble
from rowcast.intrinsics.assembly import R
from rowcast.intrinsics.linker import link
from rowcast.intrinsics.machine import load_machine, machine_from_dict

DSP = load_machine("dsp2048")
IDEAL = load_machine("ideal")

BUFFERS = """
.section .sram.bss
.align 1024
near: .zero 8192
.section .dram.bss
.align 1024
far: .zero 8192
"""


def changed(machine=DSP, **figures):
    """A machine with other figures. A dict changes some entries of that table."""
    content = machine.to_dict()
    for key, value in figures.items():
        content[key] = content[key] | value if isinstance(value, dict) else value
    return machine_from_dict(content, "a test")


def build(source, machine=DSP):
    return link([assemble(source, machine, "test.s")], machine)


def loaded(body, machine=DSP):
    """A simulator for a `main` with this body, and the buffers `near` and `far`."""
    return Simulator(build(f"main:\n{body}\nret\n{BUFFERS}", machine))


def scalar(simulator, number):
    return int(simulator.register(R[number]).view("<i4")[0])


def damaged(content, random, alphabet=None):
    """These bytes with a few changed, dropped, repeated or put in."""
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 4])):
        place, size = random.randrange(len(content) + 1), random.choice([1, 1, 2, 4, 16])
        noise = b"".join(random.choices(alphabet, k=2)) if alphabet else random.randbytes(size)
        match random.randrange(5):
            case 0:
                del content[place : place + size]
            case 1:
                content[place:place] = noise
            case 2:
                content[place:place] = content[max(place - 4 * size, 0) : place]
            case _:
                content[place : place + len(noise)] = noise[: len(content) - place]
    return bytes(content)
