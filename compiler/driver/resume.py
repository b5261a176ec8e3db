"""Reads any file that `--dump-ir` wrote, so that a compilation can go on from it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mlir import ir

from rowcast.dialects.attributes import from_attribute, to_attribute
from rowcast.dialects.structure import is_graph
from rowcast.dialects.verify import VerificationError
from rowcast.driver.signatures import signature_of
from rowcast.driver.work import describe_work
from rowcast.frontends.refusals import MALFORMED
from rowcast.options import OptionError, Options
from rowcast.passes.dumps import WEIGHTS_FOLDER, load_dump
from rowcast.passes.provenance import MARK, Listing, Provenance, read_provenance
from rowcast.support.errors import FormatError, RowcastError
from rowcast.support.files import MAX_OBJECT_BYTES, read_bytes, read_text
from rowcast.targets.base import Target, target_kind

# The options that shape lowered code, or have shaped the graph before it.
_SETTLED = (
    *("target", "opt_level", "fusion", "cross_scheduling", "prefetch", "fp16_accumulate"),
    "fast_algorithms",
    *("precision", "layer_precision", "calibration", "calibration_method", "max_error"),
    *Options.OF_SOME_TARGETS,
)
_SUFFIXES = (".ll", ".mir", ".s", ".cl")
_PART = "dsp.part"
_DATA_FILE = re.compile(rf"{WEIGHTS_FOLDER}/\w+\.bin")


def provenance_of(graph: ir.Module, target: Target) -> Provenance:
    """For the lowering of a graph, which keeps only the order of its ports."""
    signature = signature_of(graph)
    if target.counts_work:
        signature = replace(signature, metadata=describe_work(graph, target.options).to_dict())
    return Provenance(target.kind, settled(target.options), target.pin(), signature.to_dict())


def mark_part(module: ir.Module, model: str, bounds: Mapping[str, tuple[int, int]]) -> None:
    """Records which model of a system, or which version, a module is. Nothing marks the whole."""
    sizes = [f"{name}={least}..{most}" for name, (least, most) in bounds.items()]
    words = [f"the model {model}"] * bool(model) + [f"the version {' '.join(sizes)}"] * bool(sizes)
    attributes = module.operation.attributes
    if words:
        attributes[_PART] = to_attribute(", ".join(words), module.context)
    elif _PART in attributes:
        del attributes[_PART]


def settled(options: Options) -> dict[str, object]:
    changed = {name: value for name, value in options.changed().items() if name in _SETTLED}
    if not isinstance(options.calibration, str | os.PathLike | None):
        changed["calibration"] = "samples"
    plain: dict[str, object] = json.loads(json.dumps(changed, default=_plain))
    return plain


def _plain(value: object) -> object:
    """What `json` cannot write by itself: a path, a mapping, or one of NumPy's integers."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return dict(value) if isinstance(value, Mapping) else int(str(value))


@dataclass(frozen=True)
class Dump:
    path: Path
    text: str
    content: ir.Module | Listing
    provenance: Provenance | None
    """None for a tensor graph, which is a model like any other."""

    @property
    def part(self) -> str | None:
        """What it holds, if that is not all that was compiled."""
        if isinstance(self.content, Listing) or _PART not in self.content.operation.attributes:
            return None
        return str(from_attribute(self.content.operation.attributes[_PART]))

    def target(self, options: Options) -> Target:
        assert self.provenance is not None
        return resumed_target(self.provenance, options, self.path)


def resumed_target(provenance: Provenance, options: Options, path: Path) -> Target:
    """The target that wrote a lowered dump. `options` may repeat its options, and add no others."""
    for name, value in settled(options).items():
        if provenance.options.get(name) != value:
            own = provenance.options.get(name, json.loads(json.dumps(getattr(Options(), name))))
            raise OptionError(
                f"{path} was lowered with {name}={own!r}, not {value!r}; leave that option out, "
                "or compile a dump from before form-kernels"
            )
    with blaming_dump(path):
        held = {name: value for name, value in provenance.options.items() if name in _SETTLED}
        return target_kind(provenance.target)(replace(options, **held), provenance.pinned)


def read_dump(path: Path) -> Dump:
    text = read_text(path)
    provenance = read_provenance(text, str(path))
    if provenance and provenance.stage:
        return Dump(path, text, _listing(path, text, provenance), provenance)
    if provenance is None and path.suffix.lower() in _SUFFIXES:
        raise FormatError(
            f"{path}: it lacks the line `{MARK}...` with which --dump-ir ends a file; "
            "`rowcast llc` takes other LLVM IR, and `rowcast as` other assembly"
        )
    module = load_dump(path)
    if is_graph(module):
        return Dump(path, text, module, None)
    if provenance is None:
        raise FormatError(
            f"{path}: it has no function of tensors, and lacks the line `{MARK}...` with which "
            "--dump-ir ends a lowered dump; dump the model again"
        )
    return Dump(path, text, module, provenance)


def _listing(path: Path, text: str, provenance: Provenance) -> Listing:
    data = {}
    for name, file in provenance.files.items():
        if not _DATA_FILE.fullmatch(str(file)) or not (path.parent / file).is_file():
            raise FormatError(
                f"{path}: {file} is missing; keep the folder {WEIGHTS_FOLDER}/ beside the dump"
            )
        data[name] = read_bytes(path.parent / file, MAX_OBJECT_BYTES)
    return Listing(provenance.stage, provenance.suffix, text, provenance.facts, data, path)


@contextmanager
def blaming_dump(path: Path) -> Iterator[None]:
    """The lowering counts on what its own passes wrote, which an edit may have broken."""
    try:
        yield
    except RowcastError as error:
        if str(path) not in str(error):
            error.args = (f"{path}: {error}",)
        raise
    except (*MALFORMED, AssertionError, VerificationError, ir.MLIRError) as error:
        cause = f"{type(error).__name__}: {error}"[:2000]
        raise FormatError(f"{path}: the compilation cannot go on from it ({cause})") from error
