"""Everything that stops the core, and the near misses that must not."""

import _thread
import threading

import numpy as np
import pytest

from rowcast import TrapError
from rowcast.dsp_sim.simulator import Simulator
from rowcast.intrinsics.assembler import assemble
from rowcast.intrinsics.linker import link
from tests.machine.support import DSP, IDEAL, changed, loaded

# Four runs of 16 bytes, 64 apart, each way.
STRIDED = """
    { mov r1, near; mov r2, far }
    { mov r3, 16; mov r4, 4 }
    mov r5, 64
    dma.2d r6, {}, r3, r4, r5, r5
"""
FETCH, SEND = STRIDED.replace("{}", "r1, r2"), STRIDED.replace("{}", "r2, r1")
SRAM_END = "SRAM_BASE + SRAM_BYTES"
STACK = "SRAM_BYTES - 8192"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("vload.32 v0, [r0 + near + 4]", r"not aligned to 256 bytes \(near\+4\); at bundle 0"),
        ("vstorem.32 v0, [r0 + near + 4], m0", "not aligned to 256"),
        ("vloadr.64 v0, [r0 + near + 4]", "not aligned to 8"),
        ("store.16 r0, [r0 + near + 1]", "not aligned to 2"),
        ("nop\nload.32 r1, [r0]", r"0x0 is outside memory; at bundle 1 \(main\+1\), cycle 1"),
        (f"vloadu.32 v0, [r0 + {SRAM_END} - 255]", "outside memory"),
        (f"mfirst m0, 5\nvstoreum.32 v0, [r0 + {SRAM_END} - 4], m0", "outside memory"),
        ("load.u8 r1, [r0 + DRAM_BASE + (1 << 30)]", "outside memory"),
        ("jump 1000", "bundle 1000, outside the program"),
        ("trap 7", "^trap 7; at bundle 0"),
        ('.trap_message 7, "bad index"\n.layer 3\ntrap 7', "^bad index; .*'layer 3'"),
        ("trap -1", "^trap -1; at bundle 0"),
        (f"sub sp, sp, {STACK} + 1", "stack overflow: .* the 516,096 bytes"),
        ("a: { store.32 r0, [sp - 4] += -4; jump a }", "stack overflow"),
        ("add sp, sp, -(1 << 28)", "stack overflow"),
        ("dma.wait 1", "transfer 1, but only 0"),
        (FETCH + "load.u8 r7, [r1 + 79]", "unfinished transfer 1 writes"),
        (FETCH + "vstore.32 v0, [r1]", "unfinished transfer 1 writes"),
        (FETCH + "store.8 r7, [r2 + 192]", "unfinished transfer 1 reads"),
        (SEND + "store.32 r7, [r1 + 128]", "unfinished transfer 1 reads"),
        (SEND + "load.32 r7, [r2]", "unfinished transfer 1 writes"),
        (STRIDED.replace("{}", "r2, r2"), "DRAM to DRAM"),
        (STRIDED.replace("{}", "r0, r2"), "transfer spans 0x0 to 0xd0, outside memory"),
        (FETCH + "mov r5, -64\ndma.2d r0, r1, r2, r3, r4, r5, r0", "outside memory"),
        (FETCH + "mov r4, -1\ndma.3d r0, r1, r2, r3, r4, r0, r0, r4, r0, r0", "more bytes"),
    ],
)
def test_a_trap_names_the_cause_and_the_bundle(body, message):
    with pytest.raises(TrapError, match=message):
        loaded(body).run()


@pytest.mark.parametrize(
    "body",
    [
        FETCH + "load.u8 r7, [r1 + 80]\nstore.8 r7, [r1 + 63]",
        FETCH + "mfirst m0, 48\nvstoreum.32 v0, [r1 + 16], m0",
        FETCH + "{ dma.wait r6; vload.32 v0, [r1] }",
        SEND + "vload.32 v0, [r1]",
        f"mfirst m0, 4\nvloadum.32 v0, [r0 + {SRAM_END} - 4], m0",
        "mfirst m0, 0\nvstorem.32 v0, [r0], m0",
        "load.u8 r1, [r0 + DRAM_BASE + (1 << 30) - 1]",
        f"sub sp, sp, {STACK}",
        "{ mov r24, sp; mov sp, near + 512 }\nsub sp, sp, 256",
        "dma.1d r1, r0, r0, r0\ndma.wait r1\ndma.wait 0",
    ],
)
def test_a_near_miss_does_not_trap(body):
    assert loaded(body).run().cycles > 0


def test_a_transfer_ends_at_its_cycle_whether_or_not_it_is_waited_for():
    # Queued in cycle 3, it ends at 107. The load issues in cycle 5 + trips.
    body = FETCH + "loop0 a, TRIPS\na: { nop; endloop0 }\nload.32 r7, [r1]"
    loaded(body.replace("TRIPS", "102")).run()
    with pytest.raises(TrapError, match="cycle 106"):
        loaded(body.replace("TRIPS", "101")).run()


def test_masked_off_bytes_keep_their_values():
    simulator = loaded("vsplat.32 v0, -1\nmfirst m0, 3\nvstoreum.32 v0, [r0 + near + 1], m0")
    simulator.write("near", np.full(300, 7, np.uint8))
    simulator.run()
    assert simulator.read("near", np.uint8, 300).tolist() == [7, 255, 255, 255] + [7] * 296


@pytest.mark.parametrize(
    ("bundle", "message"),
    [
        ("mov r1, 0; mov r2, 0; mov r3, 0", "scalar slots than the 2"),
        ("vloadu.32 v0, [r1]; load.32 r2, [r1]", "memory slots"),
        ("store.8 r0, [r1]; store.8 r0, [r1]", "stores"),
        ("vfmul.40 v0, v0, v0; vmul.32 v1, v0, v0", "multiply slots"),
        ("vmov v0, v0; vmov v1, v0", "ALU slots"),
        ("vadd.40 v0, v0, v0; vadd.40 v1, v0, v0; vadd.40 v2, v0, v0", "vector slots"),
    ],
)
def test_a_bundle_for_a_wider_machine_traps(bundle, message):
    wide = changed(slots=dict.fromkeys(["scalar", "memory", "store", "multiply", "alu"], 4))
    program = link([assemble(f"main: {{ {bundle} }}\nret", wide)], DSP)
    with pytest.raises(TrapError, match=message):
        Simulator(program).run()


def test_running_off_the_end_traps():
    with pytest.raises(TrapError, match="outside the program"):
        Simulator(link([assemble("main: nop", DSP)], DSP)).run()


def test_the_cycle_limit_stops_a_runaway():
    assert loaded("nop").run(max_cycles=5).cycles == 5
    with pytest.raises(TrapError, match="limit of 4 cycles"):
        loaded("nop").run(max_cycles=4)
    with pytest.raises(TrapError, match="limit of 1,000 cycles"):
        loaded("jump main").run(max_cycles=1000)
    with pytest.raises(TrapError, match="limit"):
        loaded("loop0 a, -1\na: { loop1 a, 1; endloop0 }", IDEAL).run(max_cycles=1000)


def test_ctrl_c_stops_a_runaway():
    simulator = loaded("jump main")
    loaded("nop").run()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, _thread.interrupt_main).start()
        simulator.run()
