"""An integer audio front end and a classifier, as one system from samples to scores."""

import numpy as np
import pytest

import rowcast
from benchmarks.record import SHARED
from rowcast.frontends import ImportRequest
from rowcast.frontends.tflite import reference_runner
from tests.chips.support import need_emulator
from tests.support.cli import succeed
from tests.tflite.flatbuffer import Operator, Tensor, custom, result, weight, write_model


def system_of(folder, front, features, frames, classifier, port):
    (folder / "system.toml").write_text(f"""
        version = 1
        [models.front]
        path = "{front}"
        history = {{ "{features}" = {frames} }}
        [models.words]
        path = "{classifier}"
        links = {{ "{port}" = "front/{features}" }}
    """)
    return folder / "system.toml"


def scores_of(program, front, classifier, frames, calls):
    """Of the program and of the references, after each call of the front end."""
    first, second = (reference_runner(path, ImportRequest()) for path in (front, classifier))
    (port,), rng, features = program.entry("front").signature.inputs, np.random.default_rng(0), []
    (wanted,) = rowcast.compile(classifier, target="cpu").signature.inputs
    for call in range(calls):
        tone = np.sin(np.arange(port.shape[-1]) * (0.1 + 0.02 * call)) * 9000 * (call % 7)
        samples = {port.name: np.int16(tone / 3 + rng.normal(0, 300, port.shape))}
        program.run(samples, entry="front")
        features += first(samples).values()
        window = np.int8([*[features[0] * 0] * frames, *features][-frames:])
        want = second({wanted.name: window.reshape(wanted.shape)})
        yield program.run({}, entry="words").outputs, want


@pytest.fixture
def own_models(tmp_path):
    spectrum, energy = result((18,), np.int16), result((9,), np.uint32)
    level, features = result((9,), np.int16), result((9,), np.int8)
    write_model(
        tmp_path / "front.tflite",
        custom("SignalRfft", [result((16,), np.int16)], [spectrum], T=7, fft_length=16),
        custom("SignalEnergy", [spectrum], [energy], end_index=9, start_index=0),
        custom("SignalFilterBankLog", [energy], [level], input_correction_bits=0, output_scale=4),
        Operator("CAST", [level], [features]),
    )
    weights = weight(np.random.default_rng(0).integers(-127, 128, (4, 45), np.int8), 0.01)
    operands = [Tensor(np.zeros((1, 45), np.int8), 0.1, -128), weights, None]
    dense = Operator("FULLY_CONNECTED", operands, [result((1, 4), np.int8, 2.0)], "FullyConnected")
    write_model(tmp_path / "words.tflite", dense)
    return tmp_path / "front.tflite", tmp_path / "words.tflite"


@pytest.mark.parametrize("target", ["dsp2048", "cortex-m55"])
def test_a_classifier_reads_the_last_frames(tmp_path, own_models, target):
    if target == "cortex-m55":
        need_emulator(target)
    front, classifier = own_models
    program = rowcast.compile(system_of(tmp_path, front, "t4", 5, classifier, "t0"), target=target)
    pairs = list(scores_of(program, front, classifier, 5, 7))
    np.testing.assert_equal(*zip(*pairs, strict=True))
    assert len({want["t2"].tobytes() for _, want in pairs}) == len(pairs)


def test_such_a_system_verifies(tmp_path, own_models):
    front, classifier = own_models
    np.save("samples.npy", np.int16(np.random.default_rng(0).normal(0, 3000, (3, 16))))
    system = system_of(tmp_path, front, "t4", 5, classifier, "t0")
    report = succeed("verify", system, "--entry", "front", "--input", "samples.npy")
    assert "t4" in report and "TFLite Micro" in report
    assert "t2" in succeed("verify", system, "--entry", "words")


@pytest.mark.sweep
@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the third-party models in ../shared")
def test_micro_speech_on_a_cortex_m55(tmp_path):
    need_emulator("cortex-m55")
    front = next(SHARED.glob("models/*/tflm-audio-preprocessor/*.tflite"))
    classifier = next(SHARED.glob("models/*/micro-speech-int8/*.tflite"))
    (features,) = rowcast.compile(front, target="cpu").signature.outputs
    system = system_of(tmp_path, front, features.name, 49, classifier, "Reshape_1")
    program = rowcast.compile(system, target="cortex-m55")
    np.testing.assert_equal(*zip(*scores_of(program, front, classifier, 49, 55), strict=True))
