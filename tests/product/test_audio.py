"""Sound in and out, and what its frames mean for real time."""

import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rowcast
from tests.support.cli import run_rowcast, succeed
from tests.support.onnx_models import node, normal, save_model

RATE = 16000
SOUND = np.random.default_rng(0).integers(-16000, 16000, (1000, 2)).astype(np.int16) * 2
MONO = SOUND[:, 0]


def halver(shape, dtype=np.float32, *more):
    nodes, x = [node("Div", "x two", "y"), *more], np.zeros(shape, dtype)
    path = save_model(
        Path(), nodes, {"x": x}, {"two": dtype(2), "from": [-64], "to": [999], "axis": [-1]}
    )
    succeed("compile", path, "-o", "m.o")
    return path


def clip(samples, name="in.wav", subtype="PCM_16", rate=RATE):
    soundfile.write(name, samples / 32768 if subtype == "FLOAT" else samples, rate, subtype)
    return name


def played(*flags, name="out.wav"):
    succeed("run", "m.o", "--outputs", name, *flags)
    samples, rate = soundfile.read(name)
    assert rate == RATE
    return samples * 32768


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize(
    ("name", "subtype"), [("a.wav", "PCM_16"), ("a.flac", "PCM_24"), ("a.WAV", "FLOAT")]
)
def test_a_clip_comes_back_at_half_its_level(dtype, name, subtype):
    halver((1, 256), dtype)
    got = played("--input", clip(MONO, name, subtype), name=f"out{Path(name).suffix}")
    np.testing.assert_array_equal(got, MONO / 2)
    assert soundfile.info(f"out{Path(name).suffix}").subtype == subtype


@pytest.mark.parametrize("shape", [(1, 2, 128), (128, 2)])
def test_the_channels_of_a_port_may_come_first_or_last(shape):
    halver(shape)
    np.testing.assert_array_equal(played("--input", clip(SOUND)), SOUND / 2)


def test_frames_that_overlap_are_added_or_averaged():
    halver((256,))
    flags = "--input", clip(MONO), "--hop", "128"
    np.testing.assert_array_equal(played(*flags)[128:-128], MONO[128:-128])
    np.testing.assert_array_equal(played(*flags, "--overlap", "mean"), MONO / 2)
    succeed("run", "m.o", *flags, "--outputs", "out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["y"][3], MONO[384:640] / 65536)


def test_an_output_of_one_hop_follows_the_last():
    halver((256,), np.float32, node("Slice", "y from to axis", "z"))
    got = played("--input", clip(MONO), "--hop", "64")
    np.testing.assert_array_equal(got[: MONO.size - 192], MONO[192:] / 2)
    assert (
        "no audio at the rate" in run_rowcast("run", "m.o", "--input=in.wav", "--outputs=o.wav")[2]
    )


def test_an_output_of_one_hop_covers_the_whole_clip():
    path = save_model(Path(), [node("Split", "x", "y rest")], {"x": normal(256)}, outputs=["y"])
    succeed("compile", path, "-o", "m.o")
    np.testing.assert_array_equal(played("--input", clip(MONO), "--hop", "128"), MONO)


def test_each_output_goes_to_a_file_of_its_own():
    nodes = [node("Neg", "x", "y"), node("Abs", "x", "z")]
    succeed(
        "compile", save_model(Path(), nodes, {"x": normal(256)}, outputs=["y", "z"]), "-o", "m.o"
    )
    succeed("run", "m.o", "--input", clip(MONO), *(f"--outputs={x}={x}.wav" for x in "yz"))
    for name, want in (("y.wav", -MONO), ("z.wav", abs(MONO))):
        np.testing.assert_array_equal(soundfile.read(name, dtype="int16")[0], want)


def test_a_clip_may_have_any_name():
    halver((256,))
    name = Path(clip(MONO)).rename(os.fsdecode(b"caf\xe9.wav"))
    np.testing.assert_array_equal(played("--input", name), MONO / 2)


def test_sound_from_other_inputs_needs_a_rate():
    halver((1, 100))
    np.save("x.npy", np.full((3, 100), 4.0))
    assert "--rate" in run_rowcast("run", "m.o", "--input=x.npy", "--outputs=o.wav").stderr
    assert run_rowcast("run", "m.o", "--input=x.npy", "--outputs=o.wav", f"--rate={10**12}")[0] == 2
    outcome = run_rowcast("run", "m.o", "--input=x.npy", "--outputs=o.wav", "--rate=8000")
    assert "300 samples were past full scale" in outcome.stderr
    assert soundfile.read("o.wav", dtype="int16")[0].tolist() == [32767] * 300


@pytest.mark.parametrize(
    ("shape", "dtype", "samples", "flags", "message"),
    [
        ((256,), np.float32, SOUND, [], "has 2 channels, but x: float32[256] takes 1"),
        ((2, 256), np.float32, MONO, [], "has 1 channel, but"),
        ((1, 49, 10), np.float32, MONO, [], "is audio, but"),
        ((256,), np.int32, MONO, [], "is audio, but"),
        ((256,), np.float32, MONO[:0], [], "holds no samples"),
        ((256,), np.float32, MONO, ["--rate=8000"], "nothing is resampled"),
        ((256,), np.float32, MONO, ["--frame=20ms"], "16 ms apart"),
        ((256,), np.float32, MONO, ["--clock=400"], "a frequency such as"),
        ((256,), np.float32, MONO, ["--outputs=in.wav"], "in.wav"),
        ((256,), np.float32, MONO, ["--outputs=out.mp3"], "WAV or FLAC"),
        ((256,), np.float32, MONO, ["--outputs=y=out.npz"], "holds every output"),
        ((256,), np.float32, MONO, ["--input=in.wav"], "two files are given"),
    ],
)
def test_what_does_not_fit_is_refused(shape, dtype, samples, flags, message):
    halver(shape, dtype)
    before = Path(clip(samples)).read_bytes()
    status, _, stderr = run_rowcast("run", "m.o", "--input=in.wav", "--outputs=out.wav", *flags)
    assert (status, message in stderr) == (2, True), stderr
    assert not Path("out.wav").exists() and Path("in.wav").read_bytes() == before


def test_a_wav_file_that_is_cut_short_gets_a_note():
    halver((256,))
    path = Path(clip(MONO))
    assert "cut short" not in run_rowcast("run", "m.o", "--input", path)[2]
    path.write_bytes(path.read_bytes()[:-600])
    status, _, stderr = run_rowcast("run", "m.o", "--input", path)
    assert (status, "holds 1,400 bytes of samples, of 2,000" in stderr) == (0, True), stderr


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_damaged_files_run_or_give_one_error(name):
    halver((256,))
    content, rng, refused = Path(clip(MONO, name)).read_bytes(), np.random.default_rng(0), 0
    for trial in range(60):
        damaged = bytearray(content[: rng.integers(len(content))] if trial % 3 == 0 else content)
        for place in rng.integers(0, 60, 2) if trial % 3 else ():
            damaged[place] = rng.integers(256)
        Path(name).write_bytes(damaged)
        status, _, stderr = run_rowcast("run", "m.o", "--input", name, "--outputs=out.wav")
        assert status == 0 or (status == 2 and stderr.startswith("error: "))
        refused += status == 2
    assert refused > 10


def test_a_long_clip_takes_no_more_memory_than_a_short_one():
    halver((4096,))
    peaks = []
    for frames in (2, 2, 500):
        clip(np.resize(MONO, 4096 * frames))
        tracemalloc.start()
        succeed("run", "m.o", "--input=in.wav", "--outputs=out.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < Path("in.wav").stat().st_size / 10


def test_verify_and_calibration_take_audio():
    path = save_model(
        Path(), [node("MatMul", "x w", "y")], {"x": normal(1, 64)}, {"w": normal(64, 8)}
    )
    Path("clips").mkdir()
    clip(MONO // 4, "clips/quiet.wav")
    clip(np.int16([*MONO // 4, 30000]), "clips/loud.flac")
    frames = np.lib.stride_tricks.sliding_window_view(np.pad([*MONO // 4, 30000], (0, 23)), 64)
    np.savez("frames.npz", x=frames[::32] / 32768)
    method = "--calibration-method=minmax"
    from_audio = succeed("calibrate", path, "--calibration=clips/loud.flac", "--hop=32", method)
    from_frames = succeed("calibrate", path, "--calibration=frames.npz", method)
    assert json.loads(from_audio)["products"] == json.loads(from_frames)["products"]
    flags = "--precision=int8", "--calibration=clips", "--input=clips/quiet.wav", "--hop=32"
    assert "within" in succeed("verify", path, *flags)
    clip(MONO, "clips/slow.wav", rate=8000)
    with pytest.raises(rowcast.InputError, match="nothing is resampled"):
        rowcast.compile(path, precision="int8", calibration="clips")


def test_real_time_follows_from_the_cycles_that_run_prints():
    path = halver((512,))
    cycles = json.loads(succeed("run", "m.o", "--random", "--json"))["cycles"]
    want = {"milliseconds": cycles / 4e5, "mcps": cycles / 2e4, "real_time_factor": cycles / 8e6}
    Path("clocked.toml").write_text('clock = "0.4GHz"')
    for command in (
        ["profile", "m.o", "--clock=400MHz", "--frame=20ms"],
        ["profile", path, "--target=clocked.toml", "--input", clip(MONO), "--hop=320"],
        ["run", "m.o", "--clock=400 MHz", "--input=in.wav", "--hop=320"],
    ):
        report = json.loads(succeed(*command, "--json"))
        assert {key: report[key] for key in want} == pytest.approx(want)
