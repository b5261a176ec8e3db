"""Whisper's front end as an ONNX graph, from 16-bit samples to log-mel features."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper, parser

RATE, WINDOW, HOP = 16_000, 400, 160

_GRAPH = """
<ir_version: 10, opset_import: ["": 18]>
log_mel (int16[1, {samples}] samples) => (float[1, {bands}, {frames}] input_features)
<int64[4] edges = {{0, {half}, 0, {shorter}}}, int64 hop = {{{hop}}}, int64[1] last = {{-1}},
 float least = {{1e-10}}, float decade = {{0.43429448}}, float depth = {{8}}, float four = {{4}}>
{{
    sound = Cast <to = 1> (samples)
    mirrored = Pad <mode = "reflect"> (sound, edges)
    signal = Unsqueeze (mirrored, last)
    spectra = STFT (signal, hop, window)
    power = ReduceSumSquare <keepdims = 0> (spectra, last)
    mels = MatMul (power, bank)
    audible = Max (mels, least)
    logs = Log (audible)
    levels = Mul (logs, decade)
    peak = ReduceMax (levels)
    floor = Sub (peak, depth)
    kept = Max (levels, floor)
    raised = Add (kept, four)
    scaled = Div (raised, four)
    input_features = Transpose <perm = [0, 2, 1]> (scaled)
}}
"""


def mel_bank(bands: int) -> NDArray[np.float64]:
    """Slaney's triangles of equal area, evenly spaced to 1 kHz and by equal ratios above."""
    ratio = 6.4 ** (1 / 27)
    top = 15 + np.log(RATE / 2 / 1000) / np.log(ratio)
    mels = np.linspace(0, top, bands + 2)
    corners = 1000 * np.where(mels < 15, mels / 15, ratio ** (mels - 15))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3)
    return np.stack([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in triangles], 1)


def log_mel(frames: int, bands: int) -> onnx.ModelProto:
    half = WINDOW // 2
    sizes = {"samples": frames * HOP, "frames": frames, "bands": bands, "hop": HOP}
    model = parser.parse_model(_GRAPH.format(half=half, shorter=half - HOP, **sizes))
    window = np.sin(np.pi * np.arange(WINDOW) / WINDOW) ** 2 / 32768
    for name, table in (("window", window), ("bank", mel_bank(bands))):
        model.graph.initializer.append(numpy_helper.from_array(table.astype(np.float32), name))
    return model
