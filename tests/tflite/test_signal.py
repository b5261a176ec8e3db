"""The Signal operators against TFLite Micro, bit for bit, over several calls."""

import numpy as np
import pytest

from tests.tensorflow.running import assert_same, both_ways, simulated
from tests.tflite.flatbuffer import Operator, Subgraph, custom, result, weight, write_model

I16, I32, U32, U64, F32 = np.int16, np.int32, np.uint32, np.uint64, np.float32
TYPE_NUMBERS = {F32: 0, I32: 2, I16: 7}
CALLS = 8


def drawn(shape, dtype, rng):
    """Integers of every magnitude, apart from the lowest."""
    if dtype == F32:
        return rng.normal(size=shape).astype(F32)
    most = np.iinfo(dtype).max
    values = rng.integers(-most if np.iinfo(dtype).min else 0, most, shape, dtype, endpoint=True)
    return values >> rng.integers(
        0, 8 * values.itemsize, shape if dtype in (U32, U64) else (), dtype
    )


def signal(name, shape, dtype, results, *tables, **options):
    outputs = [result(*each) for each in results]
    return custom(f"Signal{name}", [result(shape, dtype), *tables], outputs, **options)


def transform(name, rows, given, length, dtype):
    size = length + 2 if name == "Rfft" else length
    options = {"T": TYPE_NUMBERS[dtype], "fft_length": length}
    return signal(name, (rows, given), dtype, [((rows, size), dtype)], **options)


def table(*values):
    return weight(np.array(values, I16).ravel())


def subtraction(clamping=False):
    return signal(
        "FilterBankSpectralSubtraction", (41,), U32, [((41,), U32)] * 2,
        alternate_one_minus_smoothing=15401, alternate_smoothing=983, clamping=clamping,
        min_signal_remaining=819, num_channels=41, one_minus_smoothing=15975, smoothing=409,
        smoothing_bits=10, spectral_subtraction_bits=14,
    )  # fmt: skip


RNG = np.random.default_rng(0)
FLAG = (), np.bool_
BANDS = [table(RNG.integers(0, 4097, 24)) for _ in range(2)]
BANDS += [table(2, 4, 8, 12), table(0, 4, 8, 16), table(4, 4, 8, 8)]
# fmt: off
CASES = [
    signal("Window", (2, 30), I16, [((2, 30), I16)], table(RNG.integers(0, 9000, 30)), shift=12),
    signal("FftAutoScale", (50,), I16, [((50,), I16), ((), I32)]),
    *(transform("Rfft", 2, length - 1, length, dtype)
      for length in (4, 16, 60, 512) for dtype in TYPE_NUMBERS),
    *(transform("Irfft", 2, length + 2, length, dtype)
      for length in (4, 16, 90, 128) for dtype in TYPE_NUMBERS),
    signal("Energy", (40,), I16, [((20,), U32)], end_index=20, start_index=0),
    signal("FilterBank", (20,), U32, [((3,), U64)], *BANDS, num_channels=3),
    *(signal("FilterBankSquareRoot", (500,), U64, [((500,), U32)], weight(I32(bits)))
      for bits in (0, 3)),
    subtraction(),
    subtraction(clamping=True),
    signal("PCAN", (300,), U32, [((300,), U32)], result((300,), U32),
           table(RNG.integers(-3000, 30000, 125)), snr_shift=6),
    *(signal("FilterBankLog", (300,), U32, [((300,), I16)], input_correction_bits=bits,
             output_scale=scale) for bits, scale in ((3, 64), (0, 1600))),
    *(signal("Delay", (2, 6), I16, [((2, 6), I16)], delay_length=length) for length in (4, 15)),
    *(signal("Framer", (2, 4 * count), I16, [((2, count, size), I16), FLAG], frame_size=size,
             frame_step=4, prefill=prefill)
      for count in (1, 2) for size in (4, 10) for prefill in (False, True)),
    *(signal("Stacker", (3,), I16, [((3 * (left + right + 1),), I16), FLAG], num_channels=3,
             stacker_left_context=left, stacker_right_context=right, stacker_step=step)
      for left, right, step in ((0, 0, 1), (1, 0, 2), (2, 1, 1), (1, 2, 3))),
    *(signal("OverlapAdd", (2, count, 10), dtype, [((2, count * 4), dtype)],
             T=TYPE_NUMBERS[dtype], frame_step=4) for count in (1, 3) for dtype in (I16, F32)),
]
# fmt: on


def compare(inputs, run, reference):
    """A result whose flag says that it is not valid is left out: TFLite Micro does not write it."""
    rng = np.random.default_rng(0)
    for _ in range(CALLS):
        fed = {name: drawn(x.shape, x.dtype.type, rng) for name, x in inputs.items()}
        got, want = run(fed), reference(fed)
        flags = [name for name, x in want.items() if x.dtype == np.bool_]
        for name in want if all(want[flag] for flag in flags) else flags:
            assert_same(got[name], want[name].reshape(got[name].shape))


@both_ways
@pytest.mark.parametrize("operator", CASES, ids=lambda operator: operator.name)
def test_operator(tmp_path, litert, load, operator):
    inputs = write_model(path := tmp_path / "m.tflite", operator)
    compare(inputs, load(path), litert(path))


def test_roots_beside_a_square(tmp_path, litert):
    roots = [0, 1, 2, 255, 65535, 65536, 16777217, 3037000499, (1 << 32) - 1]
    values = U64([max(r * r + step, 0) for r in roots for step in (-r, 1 - r, 0, r, r + 1, 2 * r)])
    outputs = [(values.shape, U32)]
    root = signal("FilterBankSquareRoot", values.shape, U64, outputs, weight(I32(0)))
    write_model(path := tmp_path / "m.tflite", root)
    assert_same(*(load(path)({"t0": values})["t2"] for load in (simulated, litert)))


def test_auto_scale_of_silence_and_of_clipped_frames(tmp_path, litert):
    write_model(path := tmp_path / "m.tflite", CASES[1])
    run, reference = simulated(path), litert(path)
    for frame in ([0] * 50, [900, -32768, *range(48)], [*range(49), -32768]):
        np.testing.assert_equal(run({"t0": I16(frame)}), reference({"t0": I16(frame)}))


def test_state_inside_a_branch_moves_only_when_it_is_taken(tmp_path, litert):
    framer = signal(
        "Framer", (4,), I16, [((1, 12), I16), FLAG], frame_size=12, frame_step=4, prefill=False
    )
    delay = signal("Delay", (1, 12), I16, [((1, 12), I16)], delay_length=5)
    zeros = [weight(np.zeros(12, I16)), weight(I32([1, 12]))]
    silence = Operator("RESHAPE", zeros, [result((1, 12), I16)])
    branches = [
        Subgraph([delay], delay.inputs, delay.outputs),
        Subgraph([silence], [result((1, 12), I16)], silence.outputs),
    ]
    indices = {"then_subgraph_index": 1, "else_subgraph_index": 2}
    choice = Operator("IF", framer.outputs[::-1], [result((1, 12), I16)], "If", indices)
    inputs = write_model(path := tmp_path / "m.tflite", framer, choice, called=branches)
    compare(inputs, simulated(path), litert(path))
