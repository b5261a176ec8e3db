"""The whole compiler, top to bottom.

The branches that a compilation does not take are not imported: start-up time counts.
"""

from collections.abc import Sequence
from pathlib import Path

from mlir import ir

from rowcast.dialects import read
from rowcast.driver.precision import tensor_passes
from rowcast.driver.stages import Stages, watching
from rowcast.frontends import Format, ImportRequest, detect_format, import_model
from rowcast.options import OptionError, Options
from rowcast.passes.dumps import module_text, whole_text
from rowcast.passes.manager import Pass
from rowcast.passes.precision.fp16 import EXPAND_NARROWING
from rowcast.runtime.program import DspProgram, Program


def build(model: Path, options: Options) -> Program:
    """From a model's file to a program."""
    with watching(options) as stages:
        module = _import(model, options, stages)
        _optimise(module, options, stages)
        return _generate(module, options, stages)


def compile_module(module: ir.Module, options: Options, first: Sequence[Pass] = ()) -> Program:
    """From a `dsp` module, which is used up. `first` precedes the usual passes."""
    with watching(options) as stages:
        stages.record("import", module)
        stages.run(module, first)
        _optimise(module, options, stages)
        return _generate(module, options, stages)


def emit(model: Path, options: Options, suffix: str, whole: bool = False) -> str:
    """The model as text: `.mlir` after the graph passes, or the code as `.ll`, `.s` or `.cl`.

    The `.mlir` form has its large constants only if it is `whole`.
    """
    with watching(options) as stages:
        module = _import(model, options, stages)
        _optimise(module, options, stages)
        if suffix == ".mlir":
            return whole_text(module) if whole else module_text(module)
        _generate(module, options, stages)
    if suffix not in stages.listings:
        raise OptionError(f"--target {options.target} has no {suffix} form to emit")
    return stages.listings[suffix]()


def _import(model: Path, options: Options, stages: Stages) -> ir.Module:
    with stages.timed("import"):
        module = import_graph(model, options)
    if stages.is_watched and detect_format(model)[0] is Format.NNL:
        from rowcast.frontends.nnl import render_tables

        stages.record_text("tables", ".txt", render_tables(model, request_of(options)))
    stages.record("import", module)
    return module


def _optimise(module: ir.Module, options: Options, stages: Stages) -> None:
    stages.run(module, tensor_passes(module, options, stages.settings))


def _generate(module: ir.Module, options: Options, stages: Stages) -> Program:
    if options.is_dsp:
        from rowcast.targets.dsp.compile import compile_for_dsp

        return DspProgram(compile_for_dsp(module, options, stages))
    from rowcast.targets import compile_for_host

    if any(op.name == "dsp.narrow" for op in read.walk(module)):
        stages.run(module, [EXPAND_NARROWING])
    return compile_for_host(module, options, stages)


def import_graph(model: Path, options: Options) -> ir.Module:
    """The model in the `dsp` dialect, before any pass."""
    return import_model(model, request_of(options))


def request_of(options: Options) -> ImportRequest:
    constants = options.constants
    if options.weights is not None:
        from rowcast.training.weights import load_weights

        constants = {**load_weights(options.weights), **constants}
    return ImportRequest(
        shapes={name: tuple(map(int, shape)) for name, shape in options.shapes.items()},
        dims=options.dims,
        constants=constants,
        inputs=options.inputs,
        outputs=options.outputs,
        state=options.state,
        signature=options.signature,
        note=options.note,
    )
