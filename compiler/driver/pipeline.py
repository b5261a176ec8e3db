"""The whole compiler, top to bottom.

The branches that a compilation does not take are not imported: start-up time counts.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from mlir import ir

from rowcast.dialects.ports import read_ports
from rowcast.dialects.structure import is_graph
from rowcast.dialects.types import ShapeError
from rowcast.driver.history import add_history
from rowcast.driver.plugins import load_plugins
from rowcast.driver.precision import tensor_passes, version_passes
from rowcast.driver.resume import Dump, blaming_dump, mark_part, provenance_of, read_dump, settled
from rowcast.driver.stages import watching
from rowcast.driver.system_file import Member, read_system
from rowcast.driver.versions import Box, box_of, conform, cut_into_versions
from rowcast.frontends import Format, ImportRequest, detect_format, import_model
from rowcast.intrinsics.signature import signature_from_dict
from rowcast.options import OptionError, Options
from rowcast.passes.dumps import module_text, whole_text
from rowcast.passes.hardware import Hardware
from rowcast.passes.kernels.builder import FORM_KERNELS
from rowcast.passes.manager import Pass, PassRunner
from rowcast.passes.provenance import Listing, Provenance
from rowcast.runtime.interface import interfaced
from rowcast.runtime.program import Program
from rowcast.support.errors import ModelError
from rowcast.targets.base import Target, target_of


def build(model: Path, options: Options) -> Program:
    """From a model's file, or from any dump, to a program."""
    return interfaced(_build(model, options)[0])


def compile_module(module: ir.Module, options: Options, first: Sequence[Pass] = ()) -> Program:
    """From a `dsp` module, which is used up. `first` precedes the usual passes."""
    target = target_of(options)
    with watching(target) as runner:
        runner.record("import", module)
        runner.run(module, first)
        _optimise(module, target, runner)
        return interfaced(_lower(module, provenance_of(module, target), target, runner))


def emit(model: Path, options: Options, suffix: str, whole: bool = False) -> str:
    """The model as text: `.mlir` after the graph passes, or the code as `.ll`, `.s` or `.cl`.

    The `.mlir` form has its large constants only if it is `whole`.
    """
    if suffix == ".mlir":
        target = target_of(options)
        with watching(target) as runner:
            module = _import(model, options, runner)
            _optimise(module, target, runner)
        return whole_text(module) if whole else module_text(module)
    _, runner = _build(model, options)
    if suffix not in runner.listings:
        raise OptionError(f"this compilation has no {suffix} form to emit")
    return runner.listings[suffix]()


def _build(model: Path, options: Options) -> tuple[Program, PassRunner]:
    target = target_of(options)
    dump = _read_if_dump(model, options)
    if dump and dump.part:
        options.note(f"{model} holds only {dump.part}; the dumps from `join` on hold the whole")
    if dump and dump.provenance:
        return _resume(dump, dump.provenance, options)
    with watching(target) as runner:
        can_choose = target.chooses_at_run_time and not options.library
        if detect_format(model)[0] is Format.SYSTEM:
            if not can_choose:
                how = "--library" if options.library else f"--target {options.target}"
                raise OptionError(f"{how} cannot build a system; compile its models one by one")
            return _join(read_system(model, options), target, runner), runner
        if can_choose and request_of(options).has_bounds:
            return _join([Member(model, options)], target, runner), runner
        module = _import(model, options, runner, dump)
        _optimise(module, target, runner)
        return _lower(module, provenance_of(module, target), target, runner), runner


def _join(members: Sequence[Member], target: Target, runner: PassRunner) -> Program:
    """Each version of each model is lowered to kernels alone, and the rest is done together."""
    from rowcast.driver.joining import Version, join

    passes = runner.with_added(target.passes())
    alone = passes[: [step.name for step in passes].index(FORM_KERNELS.name) + 1]

    def in_kernels(
        member: Member, module: ir.Module, graph_passes: list[Pass], is_one_of_many: bool = False
    ) -> Version:
        runner.provenance = None
        if runner.is_watched:
            mark_part(module, member.name, box_of(module) if is_one_of_many else {})
        runner.record("import", module)
        runner.run(module, runner.with_added(graph_passes))
        ports, own = read_ports(module), type(target)(member.options, target.pin())
        port_bytes = sum(port.type.nbytes for port in (*ports.inputs, *ports.outputs))
        runner.provenance = start = provenance_of(module, own)
        runner.run(module, alone)
        return Version(member, module, signature_from_dict(start.signature), port_bytes)

    runner.expect_many_stages()
    runner.settings = replace(runner.settings, note=cache(runner.settings.note))
    versions: list[Version] = []
    for member in members:
        with runner.timed("import"):
            whole, modules = _versions_of(member, runner.settings.hardware)
        graph_passes = version_passes(whole, member.options, runner.settings)
        own = [in_kernels(member, module, graph_passes, len(modules) > 1) for module in modules]
        if len({tuple(port.storage for port in each.signature.ports) for each in own}) > 1:
            runner.settings.note("its versions would store a port in different types; making one")
            own = [in_kernels(member, whole, graph_passes)]
        versions += own
    module, signature = join(versions)
    mark_part(module, "", {})
    start = Provenance(target.kind, settled(target.options), target.pin(), signature.to_dict())
    runner.provenance = start = replace(start, passes=[step.name for step in alone])
    runner.record("join", module)
    return _lower(module, start, target, runner)


def _versions_of(member: Member, hardware: Hardware) -> tuple[ir.Module, list[ir.Module]]:
    """The graph for all sizes, and those of its versions."""
    shared: dict[object, Any] = {}
    whole = import_graph(member.path, member.options, shared=shared)

    def imported(box: Box) -> ir.Module:
        return import_graph(member.path, member.options.quietly(), narrowed=box, shared=shared)

    try:
        most = member.options.versions
        boxes = cut_into_versions(whole, imported, most, hardware) if box_of(whole) else []
        modules = [imported(box) for box in boxes] if len(boxes) > 1 else []
    except ShapeError:  # Some sizes within the bounds do not suit the model, which checks for them.
        modules = []
    for module in modules:
        conform(module, read_ports(whole))
    for module in (whole, *modules) if member.history else ():
        add_history(module, member.history)
    return whole, modules or [whole]


def _resume(dump: Dump, provenance: Provenance, options: Options) -> tuple[Program, PassRunner]:
    target = dump.target(options)
    with watching(target) as runner, blaming_dump(dump.path):
        runner.settings = replace(runner.settings, stack_bytes=provenance.stack_bytes or None)
        if isinstance(dump.content, Listing):
            runner.provenance = provenance
            runner.listings[dump.content.suffix] = lambda: dump.text
            return target.assemble(dump.content, runner), runner
        return _lower(dump.content, provenance, target, runner), runner


def _import(
    model: Path, options: Options, runner: PassRunner, dump: Dump | None = None
) -> ir.Module:
    with runner.timed("import"):
        module = _graph_in(dump) if dump else import_graph(model, options)
    if runner.is_watched and detect_format(model)[0] is Format.NNL:
        from rowcast.frontends.nnl import render_tables

        runner.record_listing(Listing("tables", ".txt", render_tables(model, request_of(options))))
    runner.record("import", module)
    return module


def _optimise(module: ir.Module, target: Target, runner: PassRunner) -> None:
    runner.run(module, runner.with_added(tensor_passes(module, target.options, runner.settings)))


def _lower(module: ir.Module, start: Provenance, target: Target, runner: PassRunner) -> Program:
    passes = runner.with_added(target.passes())
    done = [at for at, step in enumerate(passes) if step.name in start.passes]
    passes = passes[max(done, default=-1) + 1 :]
    runner.provenance = start
    return target.compile(module, signature_from_dict(start.signature), passes, runner)


def import_graph(model: Path, options: Options, **more: Any) -> ir.Module:
    """The model in the `dsp` dialect, before any pass. `more` goes into the `ImportRequest`."""
    if detect_format(model)[0] is Format.SYSTEM:
        raise ModelError(f"{model} is a system, which has no one graph; name one of its models")
    if dump := _read_if_dump(model, options):
        return _graph_in(dump)
    with load_plugins(options.plugins).operators():
        return import_model(model, replace(request_of(options), **more))


def _read_if_dump(model: Path, options: Options) -> Dump | None:
    if detect_format(model)[0] is not Format.DUMP:
        return None
    if request_of(options) != ImportRequest(note=options.note):
        raise ModelError(
            f"{model}: the ports of an IR dump are fixed; --shape, --dim, --const, --state, "
            "--noise-inputs, --signature, --input-at and --output-at apply to the source model"
        )
    return read_dump(model)


def _graph_in(dump: Dump) -> ir.Module:
    if isinstance(dump.content, Listing) or not is_graph(dump.content):
        raise ModelError(f"{dump.path}: this dump is already lowered; name one of tensors")
    return dump.content


def request_of(options: Options) -> ImportRequest:
    constants = options.constants
    if options.weights is not None:
        from rowcast.runtime.weights import load_weights

        constants = {**load_weights(options.weights), **constants}
    request = ImportRequest(
        shapes={name: tuple(shape) for name, shape in options.shapes.items()},
        dims=options.dims,
        constants=constants,
        inputs=options.inputs,
        outputs=options.outputs,
        state=options.state,
        noise_inputs=options.noise_inputs,
        signature=options.signature,
        note=options.note,
    )
    return replace(request, clears_padding=request.has_bounds and options.narrows_activations)
