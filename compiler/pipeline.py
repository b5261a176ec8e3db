"""The whole compiler, top to bottom.

The branches that a compilation does not take are not imported: start-up time counts.
"""

from dataclasses import replace
from pathlib import Path

from mlir import ir

from rowcast.frontends import Format, ImportRequest, detect_format, import_model
from rowcast.options import Options
from rowcast.passes.graph import graph_passes
from rowcast.passes.manager import PassRunner
from rowcast.program import DspProgram, Program
from rowcast.stages import watching


def build(model: Path, options: Options) -> Program:
    """From a model's file to a program."""
    with watching(options) as runner:
        with runner.timed("import"):
            module = import_graph(model, options, runner)
        return _compile(module, options, runner)


def compile_module(module: ir.Module, options: Options) -> Program:
    """From a module in the `dsp` dialect, which is used up, to a program."""
    with watching(options) as runner:
        return _compile(module, options, runner)


def _compile(module: ir.Module, options: Options, runner: PassRunner) -> Program:
    runner.record("import", module)
    runner.run(module, graph_passes(runner.settings))
    if not options.is_dsp:
        from rowcast.targets import compile_for_host

        return compile_for_host(module, options, runner)
    from rowcast.dsp_target import compile_for_dsp

    return DspProgram(compile_for_dsp(module, options, runner))


def import_graph(model: Path, options: Options, runner: PassRunner | None = None) -> ir.Module:
    """The model in the `dsp` dialect, before any pass."""
    request = ImportRequest(
        shapes={name: tuple(map(int, shape)) for name, shape in options.shapes.items()},
        dims=options.dims,
        constants=options.constants,
        inputs=options.inputs,
        outputs=options.outputs,
        state=options.state,
        signature=options.signature,
        note=options.note,
    )
    if options.weights is not None:
        from rowcast.training.weights import load_weights

        request = replace(request, constants={**load_weights(options.weights), **options.constants})
    module = import_model(model, request)
    if runner and options.dump_ir is not None and detect_format(model)[0] is Format.NNL:
        from rowcast.frontends.nnl import render_tables

        runner.record_text("tables", ".txt", render_tables(model, request))
    return module
