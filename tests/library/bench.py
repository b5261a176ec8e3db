"""Runs one call of a routine on the simulator, with its operands where the test wants them."""

import numpy as np

from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics.assembler import assemble
from rowcast.intrinsics.assembly import Datum
from rowcast.intrinsics.linker import link
from rowcast.intrinsics.machine import load_machine
from rowcast.targets.dsp.library.call import LoopRole, RoutineCall, RoutineLoop
from rowcast.targets.dsp.library.linking import units_for
from rowcast.targets.dsp.library.streaming import bind

NAMES = ("a", "b", "c", "out")
SENTINEL = 0xA5
PRESERVED = range(24, 30)


def normal(*shape, seed=0):
    return np.random.default_rng(seed + len(shape)).standard_normal(shape).astype(np.float32)


def loop(extent, a=0, b=0, c=0, out=0, kind=LoopRole.PARALLEL, granule=1):
    return RoutineLoop(extent, (a, b, c, out), kind, granule)


def run(routine, loops, inputs, like, dram="", room=24_000, machine="dsp2048", reached=()):
    """The result, shaped as `like`, and the cycles. `dram` names operands, as in "a out"."""
    machine = load_machine(machine)
    arrays = [*inputs, *[None] * (3 - len(inputs)), like]
    sizes = tuple(0 if array is None else array.itemsize for array in arrays)
    in_dram = frozenset(at for at, name in enumerate(NAMES) if name in dram.split() and sizes[at])
    call = RoutineCall(routine, tuple(loops), sizes)
    code, workspace = bind(call, in_dram - set(reached), room, machine, True)

    arguments = ["words", *NAMES[:3], *["workspace"] * (workspace is not None), "out"]
    lines = [".global main", "main:", "sub sp, sp, VECTOR_BYTES", "store.32 lr, [sp]"]
    lines += [f"mov r{number}, {number}" for number in PRESERVED]
    lines += [f"mov r{number}, {name}" for number, name in enumerate(arguments, 1)]
    lines += [f"call {code.symbol}", *(f"bne r{n}, {n}, clobbered" for n in PRESERVED)]
    lines += ["load.32 lr, [sp]", "add sp, sp, VECTOR_BYTES", "ret", "clobbered:", "trap 1"]
    main = assemble("\n".join([".stack VECTOR_BYTES", *lines]), machine)

    vector = machine.vector_bytes
    words = np.array(code.words, np.int64).astype(np.uint32)
    main.data.append(Datum("words", ".sram.data", words.nbytes, vector, words.tobytes()))
    main.data.append(Datum("workspace", ".sram.bss", workspace or 4, vector, None))
    for at, (name, array) in enumerate(zip(NAMES, arrays, strict=True)):
        section = ".dram.bss" if at in in_dram else ".sram.bss"
        size = vector + (0 if array is None else array.nbytes)
        main.data.append(Datum(name, section, size, vector, None))

    simulator = Simulator(link([main, *units_for([code.symbol, *code.parts], machine)], machine))
    simulator.scramble()
    for name, array in zip(NAMES, inputs, strict=False):
        if array is not None:
            simulator.write(name, array)
    simulator.write("out", np.full(like.nbytes + vector, SENTINEL, np.uint8))
    cycles = simulator.run(max_cycles=50_000_000).cycles
    written = simulator.read("out", np.uint8, like.nbytes + vector)
    assert (written[like.nbytes :] == SENTINEL).all(), "the routine wrote past its result"
    return written[: like.nbytes].view(like.dtype).reshape(like.shape), cycles


def check(routine, loops, inputs, want, tolerance=1e-5, **where):
    got, cycles = run(routine, loops, inputs, want, **where)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)
    return cycles
