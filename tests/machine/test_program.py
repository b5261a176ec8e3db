"""The run time: inputs, state, files, threads and the cache."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rowcast
from rowcast import InputError, RowcastError, TrapError
from rowcast.dsp_sim.native import build as native_build
from rowcast.dsp_sim.native import loader
from rowcast.intrinsics.signature import Port
from rowcast.runtime.port_values import host_value, stored_value
from rowcast.support.files import writing
from rowcast.targets.dsp.program import DspProgram
from tests.machine.support import build, loaded, scalar

FIXTURES = Path(__file__).parent / "fixtures"
ONES = np.ones((1, 8), np.float32)
START = np.arange(8.0)


@pytest.fixture
def program():
    return DspProgram(build((FIXTURES / "accumulate.s").read_text()))


def test_state_lasts_until_reset_and_is_not_saved(program, tmp_path):
    first, second = (program.run({"x": ONES}) for _ in range(2))
    assert (first.outputs["y"] == (START + 1) / 2).all()
    assert (second.outputs["y"] == (START + 2) / 2).all()
    assert first.cycles == second.cycles == first.profile.layers[1].cycles
    program.save(tmp_path / "a b.o")
    assert (rowcast.load(tmp_path / "a b.o").state()["total"] == START).all()
    program.reset()
    assert (program.state()["total"] == START).all()


def test_a_trap_leaves_the_state_as_it_was(program):
    program.run({"x": ONES})
    with pytest.raises(TrapError, match=r"first element is negative.*'accumulate'"):
        program.run({"x": -ONES})
    assert (program.state()["total"] == START + 1).all()


def test_junk_in_memory_changes_nothing(program):
    program.simulator.scramble()
    assert program.simulator.read("buffer", np.uint8, 32).any()
    assert (program.run({"x": ONES}).outputs["y"] == (START + 1) / 2).all()


def test_threads_take_turns(program):
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: 2 * program.run({"x": ONES}).outputs["y"][0, 0], range(100))
    assert sorted(totals) == list(range(1, 101))


def test_separate_simulators_run_at_once_and_share_nothing():
    def total(step):
        body = f"loop0 a, 1000000\na: {{ add r1, r1, {step}; store.32 r1, [r0 + near]; endloop0 }}"
        simulator = loaded(body)
        cycles = simulator.run().cycles
        return cycles, scalar(simulator, 1), simulator.read("near", np.int32, 1)[0]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(total, range(4)))
    assert results == [(1_000_005, 1_000_000 * step, 999_999 * step) for step in range(4)]


@pytest.mark.parametrize(
    "given",
    [
        np.arange(6.0).reshape(1, 2, 3),
        np.arange(6, dtype=">f4").reshape(1, 2, 3),
        np.asfortranarray(np.arange(6, dtype=np.float32).reshape(1, 2, 3)),
        np.arange(6, dtype=np.float16).reshape(2, 3),
        [[[0, 1, 2], [3, 4, 5]]],
    ],
)
def test_ordinary_arrays_are_taken(given):
    stored = stored_value(Port("x", (1, 2, 3), "float32", "float32"), given)
    assert stored.tobytes(order="A") == np.arange(6, dtype="<f4").tobytes()


def test_64_bit_integers_are_narrowed_with_a_check_and_widened_back():
    port = Port("ids", (2,), "int64", "int32")
    stored = stored_value(port, np.array([-(2**31), 7]))
    assert (stored.dtype, host_value(port, stored).dtype) == (np.int32, np.int64)
    with pytest.raises(InputError, match="holds 2147483648"):
        stored_value(port, np.array([2**31, 7]))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"X": ONES}, r"no input 'X', and input 'x' is missing; .* x: float32\[1, 8\]"),
        (ONES, "must be a dict"),
        ({"x": ONES.T}, r"shape \[8, 1\], .* \[1, 8\]"),
        ({"x": ONES.astype(np.int16)}, "type int16, but the model takes float32"),
        ({"x": ONES.astype(str)}, "the model takes float32"),
        ({"x": [[1], [1, 2]]}, "not an array"),
        ({"x": np.full(8, 1e300)}, "too large for float32"),
    ],
)
def test_a_wrong_input_is_named(program, inputs, message):
    with pytest.raises(InputError, match=message):
        program.run(inputs)


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space"), RowcastError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, fault, raised):
    (tmp_path / "a.o").write_text("old")
    with pytest.raises(raised), writing(tmp_path / "a.o") as stream:
        stream.write(b"half")
        raise fault
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_saving_keeps_a_link_and_the_permissions(program, tmp_path):
    (tmp_path / "real.o").touch(0o600)
    (tmp_path / "link.o").symlink_to("real.o")
    program.save(tmp_path / "link.o")
    assert (tmp_path / "real.o").read_bytes() == program.to_bytes()
    assert (tmp_path / "real.o").stat().st_mode & 0o777 == 0o600
    with pytest.raises(RowcastError, match="cannot write"):
        program.save(tmp_path / "absent/a.o")


RUN_AND_REPORT = """
import sys, rowcast
from concurrent.futures import ThreadPoolExecutor
programs = [rowcast.load(sys.argv[1]) for _ in range(4)]
print(*ThreadPoolExecutor(4).map(lambda program: program.run({"x": [1] * 8}).cycles, programs))
print(*sorted({"mlir", "onnx", "tensorflow"} & set(sys.modules)))
"""


def start(prelude="", **environment):
    command = [sys.executable, "-c", prelude + RUN_AND_REPORT, FIXTURES / "accumulate-v1.o"]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )


def test_running_imports_no_compiler_and_fits_2_gb_of_addresses():
    prelude = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))"
    assert start(prelude, OPENBLAS_NUM_THREADS="1").communicate()[0].split() == ["219"] * 4


def test_processes_and_threads_fill_one_cache_and_mend_it(tmp_path):
    processes = [start(ROWCAST_CACHE=str(tmp_path)) for _ in range(2)]
    assert [process.communicate()[0].split() for process in processes] == [["219"] * 4] * 2
    (entry,) = tmp_path.iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(sound[:1000] + bytes(len(sound) - 1000))
    assert start(ROWCAST_CACHE=str(tmp_path)).communicate()[0].split() == ["219"] * 4
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [sound]


def test_a_corrupt_or_unwritable_cache_only_costs_a_build(tmp_path, monkeypatch):
    builds = []
    monkeypatch.setattr(native_build, "build_core", lambda *_: builds.append(1) or b"code")

    def builds_after_asking():
        assert loader.core_code(64, target=None, host="any") == b"code"
        return len(builds)

    monkeypatch.setenv("ROWCAST_CACHE", str(tmp_path))
    assert [builds_after_asking(), builds_after_asking()] == [1, 1]
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert [builds_after_asking(), builds_after_asking()] == [2, 2]
    monkeypatch.setenv("ROWCAST_CACHE", str(entry / "inside a file"))
    assert [builds_after_asking(), builds_after_asking()] == [3, 4]

    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setenv("ROWCAST_CACHE", str(tmp_path))
    monkeypatch.setattr(Path, "replace", refuse)
    assert builds_after_asking() == 4
    entry.write_bytes(b"")
    assert [builds_after_asking(), builds_after_asking()] == [5, 6]
    assert list(tmp_path.iterdir()) == [entry]
