"""Compiles and runs one graph, and holds the result to onnxruntime's."""

import tempfile
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

import rowcast
from rowcast.support.errors import UnsupportedError
from rowcast.targets.dsp.program import DspProgram
from rowcast.targets.firmware.emulator import BoardOverflow
from tests.fuzz.bounds import SYMBOL, at_other_size, draw_bounds, junk_in_padding, with_symbol

# A share of the largest magnitude among the floats that a result is computed from.
TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2, "int8": 0.2, "int16": 0.1, "w8": 0.1, "w4": 0.6}
ROUNDED = (np.float16, np.float32)
"""Results of every other type must be equal."""


@dataclass(frozen=True)
class Fault:
    kind: str
    """The same for two faults that look alike: a mismatch, or the place that raised."""
    detail: str


def run_compiled(path, calls, keywords):
    """The outputs of each call, through the object file. On a DSP each starts from other junk."""
    rowcast.compile(path, **keywords).save(path.with_suffix(".o"))
    program = rowcast.load(path.with_suffix(".o"))
    code, outputs = getattr(program, "inner", program), []
    for number, inputs in enumerate(calls):
        if isinstance(code, DspProgram):
            code.simulator.scramble(seed=number)
        with junk_in_padding():
            outputs.append(program.run(inputs).outputs)
    return outputs


def judge(sample, configuration, run=run_compiled):
    """The fault that the graph shows, or None. Every graph is valid, so a refusal is a fault,
    unless it is that of a layer with bounded sizes. One too large for a board is run on `cpu`."""
    model, variants = sample.model(), [sample, sample]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        keywords = configuration.keywords(path.parent, sample.inputs)
        if configuration.bounds is not None and (
            drawn := draw_bounds(sample, configuration.bounds)
        ):
            size, bounds = drawn
            model, keywords = with_symbol(model, size), keywords | {"dims": {SYMBOL: bounds}}
            keywords["versions"] = 1 + configuration.bounds % 2
            if configuration.precision == "fp32":
                variants += filter(None, [at_other_size(sample, size, bounds[0])])
        onnx.save(model, path)
        try:
            results = run(path, [each.inputs for each in variants], keywords)
        except BoardOverflow:
            return judge(sample, replace(configuration, target="cpu"), run)
        except Exception as error:
            if isinstance(error, UnsupportedError) and "dims" in keywords:
                return judge(sample, replace(configuration, bounds=None), run)
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__} in {Path(place.filename).name}:{place.name}"
            return Fault(kind, "".join(traceback.format_exception(error, limit=-6)))

    for variant, outputs in zip(variants[1:], results[1:], strict=True):
        values = variant.reference()
        for name in sample.outputs:
            if variant is not sample and outputs[name].size == 0:
                continue  # onnxruntime gives a pool one window where none fits.
            allowed = TOLERANCES[configuration.precision] * _scale(variant, name, values)
            if problem := _difference(outputs[name], values[name], allowed):
                return Fault("mismatch", f"{name} {problem}")
    for name in sample.outputs:
        if results[0][name].tobytes() != results[1][name].tobytes():
            return Fault("unrepeatable", f"{name} differs between two calls")
    return None


def _scale(sample, output, values):
    part = sample.with_outputs([output])
    names = [*part.inputs, *part.weights, *(name for node in part.nodes for name in node.output)]
    floats = [values[name] for name in names if values[name].dtype in ROUNDED]
    return max([1, *(np.abs(value[np.isfinite(value)]).max(initial=0) for value in floats)])


def _difference(got, want, allowed):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    with np.errstate(invalid="ignore"):
        errors = np.abs(got.astype(np.float64) - want)
    is_right = (got == want) | ((got != got) & (want != want))
    wrong = np.argwhere(~(is_right | ((errors <= allowed) & (want.dtype in ROUNDED))))
    if not len(wrong):
        return None
    first, last = (tuple(index.tolist()) for index in (wrong[0], wrong[-1]))
    return (
        f"{list(want.shape)} is wrong in {len(wrong)} places from {first} to {last}, "
        f"by up to {errors.max():.3g}; the first is {got[first]}, not {want[first]}"
    )
