"""The three comparisons of `rowcast verify`: outputs, layers and passes."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from mlir import ir

from rowcast.dialects.cursor import copy_of
from rowcast.dialects.evaluate import Evaluator
from rowcast.dialects.ports import read_ports
from rowcast.dialects.types import Array
from rowcast.driver.pipeline import build, compile_module, import_graph, request_of
from rowcast.driver.plugins import load_plugins
from rowcast.driver.precision import plan_of, tensor_passes
from rowcast.driver.signatures import signature_of
from rowcast.driver.stages import settings_of
from rowcast.frontends import Format, detect_format
from rowcast.frontends.signature import expand_state
from rowcast.options import Options
from rowcast.passes.graph import CLEAN_UP
from rowcast.passes.manager import Observer, PassRunner
from rowcast.passes.precision import as_patterns, settle
from rowcast.runtime.interface import Interface
from rowcast.runtime.port_values import stored_inputs
from rowcast.support.errors import UnsupportedError
from rowcast.support.precisions import Precision
from rowcast.support.terminal import progress
from rowcast.targets.base import target_of
from rowcast.verification.evidence import is_saturated, outputs_that_depend_on, unmoved
from rowcast.verification.layers import constant_outputs, tap_layers
from rowcast.verification.metrics import Difference, Frames, compare, stacked, worst
from rowcast.verification.systems import Entry

Runner = Callable[[dict[str, Array]], Mapping[str, Array]]

_TENSORFLOW = (Format.SAVED_MODEL, Format.KERAS, Format.H5, Format.GRAPH_DEF)
_EVALUATOR = "the imported graph, evaluated by NumPy"


@dataclass(frozen=True)
class Trial:
    """The inputs of a run of calls, and what the model's own framework makes of them."""

    frames: Frames
    reference: str
    expected: Frames
    blank: frozenset[str]
    """The outputs that show nothing."""


class Verifier:
    """One model under one set of options."""

    def __init__(self, model: Path, options: Options, entry: "Entry | None" = None) -> None:
        """`entry` is the model as it runs in a system."""
        self.format, self.path = detect_format(model)
        self.module = import_graph(model, options)
        self._entry, self._interface = entry, Interface(signature_of(self.module))
        self._ports = self._interface.signature.inputs
        held = entry.linked_inputs if entry else {}
        self._linked = {
            x.name: held[x.name].reshape(x.shape) for x in self._ports if x.name in held
        }
        self.inputs = tuple(port for port in self._ports if port.name not in self._linked)
        self.options = options if options.max_error is None else self._with_mix_fixed(options)
        self._quiet = self.options.quietly()

    def _with_mix_fixed(self, options: Options) -> Options:
        """The search depends on the outputs, and checking layers adds some; so it runs once."""
        module = copy_of(self.module)
        runner = _runner(options)
        runner.run(module, runner.with_added(CLEAN_UP))
        plan = plan_of(module, options, runner.settings)
        choices, _ = settle(module, plan, options.note)
        patterns = as_patterns(module, choices)
        calibration, method = (options.calibration, plan.method) if patterns else (None, None)
        fixed = replace(options, precision=Precision.FP32, layer_precision=patterns, max_error=None)
        return replace(fixed, calibration=calibration, calibration_method=method)

    def trial(self, rounds: Iterable[Frames], made_up: Collection[str], tolerance: float) -> Trial:
        """Take rounds of frames until the outputs respond to the inputs that are made up."""
        name, reference = self._reference()
        shown = {port.name for port in self._interface.signature.outputs}
        watched = [name for name in outputs_that_depend_on(self.module, made_up) if name in shown]
        frames: Frames = []
        expected: Frames = []
        for more in rounds:
            frames, expected = [*frames, *more], [*expected, *self._run(reference, more)]
            blank = unmoved(expected, watched, tolerance)
            if not blank and not any(is_saturated(stacked(expected, each)) for each in watched):
                break
        outputs = {port.name for port in self._interface.signature.outputs if port.size_bytes}
        computed = outputs - constant_outputs(self.module)
        blank += [each for each in computed if not np.isfinite(stacked(expected, each)).any()]
        return Trial(frames, name, expected, frozenset([*blank, *self._fed_only_zeros() & shown]))

    def _fed_only_zeros(self) -> set[str]:
        """The outputs that follow from nothing but links which no model has filled."""
        empty = {name for name, value in self._linked.items() if not value.any()}
        others = {port.name for port in self._ports} - empty
        reached = (set(outputs_that_depend_on(self.module, each)) for each in (empty, others))
        return next(reached) - next(reached)

    def outputs(self, trial: Trial) -> list[Difference]:
        """The compiled program's outputs against the framework's."""
        if self._entry:
            names = [port.name for port in self._interface.signature.outputs]
            held = self._run(self._entry.run, trial.frames)
            got: Frames = [{name: each[name] for name in names} for each in held]
        elif request_of(self.options).has_bounds:
            program = build(self.path, self.options)
            got = self._run(lambda inputs: program.run(inputs).outputs, trial.frames)
        else:
            got = self._compiled(copy_of(self.module), self.options, trial.frames)
        differences = compare(got, trial.expected)
        return [replace(each, shows_nothing=each.name in trial.blank) for each in differences]

    def layers(self, frames: Frames) -> tuple[str, list[Difference]]:
        """Each layer's results from a compiled program, in order, and the reference's name."""
        if self._suits_onnxruntime and not self._branches():
            name = "onnxruntime"
            layers, module, want = self._onnx_layers(frames)
        else:
            name, module = _EVALUATOR, copy_of(self.module)
            layers = tap_layers(module)
            want = self._run(_evaluator(module), frames)
        differences = compare(self._compiled(module, self._quiet, frames), want, list(layers))
        return name, [replace(each, name=layers[each.name]) for each in differences]

    def passes(self, trial: Trial, tolerance: float) -> list[Difference]:
        """After each graph pass, the worst output against that of the graph as imported."""
        module, frames, found = copy_of(self.module), trial.frames, []
        want = self._run(_evaluator(module), frames)

        def observe(name: str, changed: ir.Module) -> None:
            differences = compare(self._run(_evaluator(changed), frames), want)
            found.append(
                replace(worst(differences, tolerance), name=name, shows_nothing=bool(trial.blank))
            )

        runner = _runner(self._quiet, observe)
        runner.run(module, runner.with_added(tensor_passes(module, self._quiet, runner.settings)))
        return found

    def _run(self, runner: Runner, frames: Frames) -> Frames:
        """Every runner gets the same checked inputs, in the model's own shapes and types."""
        results = []
        for frame in progress(frames, "running", "frame"):
            stored = zip(
                self._ports, stored_inputs(self._ports, {**frame, **self._linked}), strict=True
            )
            results.append(runner({port.name: array.astype(port.dtype) for port, array in stored}))
        return results

    def _compiled(self, module: ir.Module, options: Options, frames: Frames) -> Frames:
        program = compile_module(module, options)
        return self._run(lambda inputs: program.run(inputs).outputs, frames)

    def _state(self) -> dict[str, Array]:
        ports = read_ports(self.module).state
        whole = {port.name: np.asarray(port.initial).astype(port.host_dtype) for port in ports}
        return self._interface.cropped(self._interface.signature.state, whole)

    def _reference(self) -> tuple[str, Runner]:
        request = request_of(self._quiet)
        if self._suits_onnxruntime:
            from rowcast.verification.onnx_runtime import OnnxRuntime

            return "onnxruntime", OnnxRuntime(self.path, request, self._state())
        if self.format is Format.TFLITE:
            from rowcast.frontends import tflite

            return tflite.reference_name(self.path), tflite.reference_runner(self.path, request)
        if self.format in _TENSORFLOW:
            from rowcast.frontends import tensorflow

            return "TensorFlow", tensorflow.reference_runner(self.path, request)
        return _EVALUATOR, _evaluator(self.module)

    @property
    def _suits_onnxruntime(self) -> bool:
        """It has no kernel for an operator that only a plug-in defines."""
        if self.format is not Format.ONNX or not self.options.plugins:
            return self.format is Format.ONNX
        try:
            import_graph(self.path, replace(self._quiet, plugins=()))
        except UnsupportedError:
            return False
        return True

    def _branches(self) -> bool:
        """onnxruntime shows no tensor inside an If, and some models are one If and no more."""
        from rowcast.frontends.onnx.reader import read_model

        return any(node.op_type == "If" for node in read_model(self.path).graph.node)

    def _onnx_layers(self, frames: Frames) -> tuple[dict[str, str], ir.Module, Frames]:
        """onnxruntime can show every tensor, so a fault of the front end is located too."""
        from rowcast.verification.onnx_runtime import OnnxRuntime

        request = request_of(self._quiet)
        plain = OnnxRuntime(self.path, request, self._state())
        layers = plain.layers()
        want = self._run(OnnxRuntime(self.path, request, self._state(), list(layers)), frames)
        updates = expand_state(request.state, self._state()).values()
        shown = {
            name: layer
            for name, layer in layers.items()
            if _is_data(want[0][name]) and name not in updates
        }
        outputs = list(dict.fromkeys([*plain.outputs, *updates, *shown]))
        module = import_graph(self.path, replace(self._quiet, outputs=outputs))
        weights = constant_outputs(module)
        return {name: layer for name, layer in shown.items() if name not in weights}, module, want


def _evaluator(module: ir.Module) -> Runner:
    evaluator, interface = Evaluator(module), Interface(signature_of(module))
    outputs = interface.signature.outputs
    return lambda inputs: interface.cropped(outputs, evaluator.run(interface.padded(inputs)))


def _runner(options: Options, observer: Observer | None = None) -> PassRunner:
    added = load_plugins(options.plugins).passes
    return PassRunner(settings_of(target_of(options)), observer=observer, added=added)


def _is_data(result: object) -> bool:
    """Shapes, sequences and the like exist only while importing."""
    kinds = (np.float16, np.float32, np.float64, np.int8, np.uint8)
    return isinstance(result, np.ndarray) and result.size > 0 and result.dtype in kinds
