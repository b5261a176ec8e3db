"""Each timing rule, on a few bundles whose cycles are worked out by hand.

The final `ret` takes 4 cycles: its own, and the 3 of a taken branch.
"""

import pytest

from rowcast.dsp_sim.profile import Span
from rowcast.intrinsics.machine import DRAM_BASE, SRAM_BASE, load_machine
from tests.machine.support import IDEAL, changed, loaded, scalar

RETURN = 4
POINTERS = "{ mov r1, near; mov r2, far }\n"


def cycles(body, *machine):
    return loaded(body, *machine).run().cycles


@pytest.mark.parametrize(
    ("producer", "consumer", "latency"),
    [
        ("add r1, r2, 1", "mov r3, r1", 1),
        ("mul r1, r2, 3", "mov r3, r1", 3),
        ("div r1, r2, 3", "mov r3, r1", 16),
        ("fsqrt r1, r2", "mov r3, r1", 16),
        ("fadd r1, r2, r2", "mov r3, r1", 4),
        ("load.32 r1, [r0 + near]", "mov r3, r1", 4),
        ("vextract.32 r1, v0, 5", "mov r3, r1", 3),
        ("vload.32 v1, [r0 + near]", "vmov v2, v1", 4),
        ("vfmac.40 v1, v1, v2, v3", "vmov v2, v1", 4),
        ("vmul.32 v1, v2, v3", "vmov v2, v1", 4),
        ("vcvt.40.32 v1, v2", "vmov v2, v1", 4),
        ("vmax.40 v1, v2, v3", "vmov v2, v1", 1),
        ("vcmp.lt.40 m1, v2, v3", "vsel v1, m1, v2, v3", 1),
        ("vsplat.32 v1, 7", "vmov v2, v1", 3),
        ("vperm2.32 v1, v2, v3, v4", "vmov v2, v1", 3),
        ("vsum.40 v1, v2", "vmov v2, v1", 8),
        ("vrecip.40 v1, v2", "vmov v2, v1", 4),
        ("load.32 r1, [r2 + near] += 4", "mov r3, r2", 1),
    ],
)
def test_a_reader_waits_for_the_latency(producer, consumer, latency):
    assert cycles(f"{producer}\n{consumer}") == latency + 1 + RETURN


@pytest.mark.parametrize(
    ("body", "expected", "stalls"),
    [
        ("nop", 1, {}),
        ("vfmul.40 v1, v0, v0\nvfmul.40 v2, v0, v0\nvfmul.40 v3, v0, v0", 3, {}),
        # One operand that is late holds back the whole bundle.
        ("mul r1, r1, r1\n{ mov r2, r1; mov r3, 0 }\nmov r4, r3", 5, {"operand": 2}),
        ("load.32 r1, [r0 + near]\nnop\nmov r2, r1", 5, {"load": 2}),
        # The second write issues at once, but is not ready before the first.
        ("mul r1, r1, r1\nmov r1, 5\nmov r2, r1", 4, {"operand": 1}),
        ("div r1, r2, r3\nfdiv r4, r5, r6", 17, {"divider": 15}),
        ("beq r0, 1, over\nnop\nover:", 2, {}),
        ("beq r0, 0, over\nnop\nover:", 4, {"branch": 3}),
        ("loop0 body, 10\nbody: { add r1, r1, 1; endloop0 }", 11, {}),
        ("loop1 a, 3\na: loop0 b, 5\nb: { nop; endloop0; endloop1 }", 1 + 3 * (1 + 5), {}),
        # An accumulator that is used every trip bounds the loop by its latency.
        ("loop0 a, 5\na: { vfmac.40 v0, v0, v1, v2; endloop0 }", 1 + 4 * 4 + 1, {"operand": 12}),
        ("load.32 r1, [r0 + far]", 1 + 100 + 1, {"dram": 101}),
        ("vstore.32 v1, [r0 + far]", 1 + 100 + 8, {"dram": 108}),
        ("mfirst m0, 33\nvloadm.32 v1, [r0 + far], m0", 4 + 102, {"operand": 2, "dram": 102}),
    ],
)
def test_cycles_and_their_causes(body, expected, stalls):
    profile = loaded(body).run()
    assert profile.cycles == expected + RETURN
    found = {cause: count for cause, count in profile.total.stalls.items() if count}
    assert found == stalls | {"branch": stalls.get("branch", 0) + 3}


def test_a_bundle_reads_before_it_writes():
    simulator = loaded("""
        { mov r1, 1; mov r2, 2 }
        { mov r1, r2; mov r2, r1 }
        { store.32 r1, [r0 + near]; load.32 r3, [r0 + near] }
        load.32 r4, [r0 + near]
        mov r0, 9
        mov r5, r0""")
    simulator.run()
    assert [scalar(simulator, number) for number in range(1, 6)] == [2, 1, 0, 2, 0]


@pytest.mark.parametrize(("count", "trips"), [(0, 1), (1, 1), (7, 7)])
def test_a_loop_runs_at_least_once(count, trips):
    simulator = loaded(f"loop0 body, {count}\nbody: {{ add r1, r1, 1; endloop0 }}")
    simulator.run()
    assert scalar(simulator, 1) == trips


def test_a_transfer_runs_beside_the_core():
    # Queued in cycle 2, it starts at 102 and takes ceil(1000 / 32) = 32.
    start = POINTERS + "mov r3, 1000\ndma.1d r4, r1, r2, r3\n"
    assert cycles(start) == 134
    assert cycles(start + "dma.wait r4") == 135 + RETURN
    assert cycles(start + "loop0 a, 200\na: { nop; endloop0 }\ndma.wait r4") == 205 + RETURN


def test_each_run_of_a_transfer_is_rounded_up():
    body = POINTERS + "{ mov r3, 33; mov r4, 5 }\n{ mov r5, 33; mov r6, 3 }\n"
    assert cycles(body + "dma.3d r0, r1, r2, r3, r4, r5, r5, r6, r0, r0") == 3 + 100 + 15 * 2


def test_transfers_overlap_their_latency_but_not_their_work():
    profile = loaded(POINTERS + "mov r3, 320\n.rept 3\ndma.1d r0, r1, r2, r3\n.endr").run()
    timeline = [(each.queued, each.start, each.end) for each in profile.transfers]
    assert timeline == [(2, 102, 112), (3, 112, 122), (4, 122, 132)]
    first = profile.transfers[0]
    assert (first.size, first.destination, first.source) == (320, SRAM_BASE, DRAM_BASE)
    assert (profile.total.dma_bytes, profile.total.dma_cycles) == (960, 30)


def test_a_full_queue_stops_the_core():
    # The seventeenth would issue in cycle 18, but the first ends only at 112.
    profile = loaded(POINTERS + "mov r3, 320\n.rept 17\ndma.1d r0, r1, r2, r3\n.endr").run()
    assert profile.total.stalls["dma_queue"] == 112 - 18
    assert profile.cycles == 102 + 17 * 10


def test_ideal_takes_a_cycle_an_instruction():
    body = """
        { mov r1, far + 1; mov r2, far }
        loop0 a, 100
        a: { vloadr.32 v1, [r1] += 4; vload.32 v2, [r2] += 4; vfmac.40 v0, v0, v1, v2; endloop0 }"""
    assert cycles(body, IDEAL) == 2 + 3 * 100 + 1


def test_the_figures_come_from_the_machine():
    machine = changed(latencies={"load": 9}, branch_penalty=1)
    assert cycles("load.32 r1, [r0 + near]\nmov r2, r1", machine) == 9 + 1 + 2


def test_a_callee_works_for_the_layer_of_its_call():
    profile = loaded("""
        .layer_name 1, "first"
        .layer 1
        { mov r24, lr; call kernel }
        .layer 2
        call kernel
        call kernel
        .layer 0
        { mov lr, r24; jump done }
        .layer 7
        kernel: { vfmac.20 v0, v1, v2, v3; vadd.40 v4, v5, v6; ret }
        .layer 0
        done:""").run()
    assert {number: each.cycles for number, each in profile.layers.items()} == {0: 8, 1: 8, 2: 16}
    assert profile.spans == [Span(1, 0, 8), Span(2, 8, 24), Span(0, 24, 32)]
    assert profile.layers[1].name == "first"
    assert (profile.layers[2].multiplies, profile.layers[2].macs) == (2, 2 * 128)
    assert profile.layers[2].slots == {"scalar": 4, "memory": 0, "multiply": 2, "alu": 2}
    assert profile.bundle_issues.tolist() == [1, 1, 1, 1, 3, 1]


def test_the_trace_lists_bundles_as_they_issue():
    issued = []
    loaded("mul r1, r1, r1\nmov r2, r1").run(trace=lambda *entry: issued.append(entry))
    assert issued == [(0, 0), (3, 1), (4, 2)]


def test_a_long_timeline_is_cut_but_the_counts_are_whole():
    profile = loaded("loop0 a, 200000\n.layer 1\na: nop\n.layer 2\n{ nop; endloop0 }").run()
    assert not profile.timeline_complete
    assert profile.layers[1].cycles == 200_000
    assert all(span.end == span.start + 1 for span in profile.spans)


def test_a_changed_machine_cannot_keep_a_built_in_name(tmp_path):
    for line, name in (("clock = '1GHz'", "dsp2048"), ("flat_memory = true", "dsp2048-modified")):
        (file := tmp_path / "m.toml").write_text(f"name = 'dsp2048'\n{line}")
        assert load_machine(file).name == name
