"""What a target is, and the registry of them. Loading and running an object imports no MLIR."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from rowcast.intrinsics.object_file import load_object
from rowcast.intrinsics.objects import HostObject, Object
from rowcast.intrinsics.signature import Signature
from rowcast.options import OptionError, Options, StrPath
from rowcast.runtime.interface import interfaced
from rowcast.runtime.program import Program
from rowcast.support.errors import FormatError

if TYPE_CHECKING:
    from mlir import ir

    from rowcast.passes.hardware import Hardware
    from rowcast.passes.manager import Pass, PassRunner
    from rowcast.passes.provenance import Listing

REGISTRY = ("dsp", "cpu", "opencl", "cortex_m", "hexagon")
"""The kinds of target. Each is a folder here, whose `target.py` names its class as `TARGET`."""


class Target(ABC):
    """The way from a tensor graph to a program, for one compilation's options."""

    kind: ClassVar[str]
    own_options: ClassVar[tuple[str, ...]] = ()
    """Those that it takes, among the options that not every target takes."""
    counts_work: ClassVar[bool] = False
    """Whether its programs can be profiled."""
    has_machine_file: ClassVar[bool] = False
    """Whether `describe` gives the content of one."""
    chooses_at_run_time: ClassVar[bool] = True
    """Whether an object can hold several models, or several versions of one."""

    def __init__(self, options: Options, pinned: Mapping[str, Any]) -> None:
        """`pinned` is empty, or what `pin` gave in the compilation that wrote a dump."""
        self.options = options

    @classmethod
    @abstractmethod
    def names(cls) -> Sequence[str]:
        """What `--target` takes for it."""

    @classmethod
    def claims(cls, name: StrPath) -> bool:
        """Whether it takes a `--target` that is no kind's name, such as the path of a file."""
        return False

    @classmethod
    @abstractmethod
    def describe(cls, name: StrPath) -> dict[str, Any]:
        """For `rowcast targets`: a `name`, a `description`, and any figures."""

    @classmethod
    @abstractmethod
    def load(cls, stored: Object | HostObject) -> Program:
        """A program that runs one of its objects."""

    def pin(self) -> dict[str, Any]:
        """As JSON, what the options name but do not hold, such as the content of a file."""
        return {}

    @abstractmethod
    def hardware(self) -> "Hardware": ...

    @abstractmethod
    def passes(self) -> list["Pass"]:
        """From the tensor graph to the last form in MLIR."""

    @abstractmethod
    def translate(self, module: "ir.Module", signature: Signature) -> "Listing":
        """From that form to text."""

    @abstractmethod
    def assemble(self, listing: "Listing", runner: "PassRunner") -> Program:
        """From that text, or from any that this records on the way, to a program."""

    def compile(
        self,
        module: "ir.Module",
        signature: Signature,
        passes: Sequence["Pass"],
        runner: "PassRunner",
    ) -> Program:
        runner.run(module, passes)
        with runner.timed("translate"):
            listing = self.translate(module, signature)
        runner.record_listing(listing)
        return self.assemble(listing, runner)


def target_kind(kind: str) -> type[Target]:
    if kind not in REGISTRY:
        raise FormatError(f"it is for the unknown target {kind!r}; upgrade rowcast")
    found: type[Target] = import_module(f"rowcast.targets.{kind}.target").TARGET
    return found


def all_kinds() -> Iterator[type[Target]]:
    return map(target_kind, REGISTRY)


def kind_named(name: StrPath) -> type[Target]:
    for kind in all_kinds():
        if name in kind.names():
            return kind
    for kind in all_kinds():
        if kind.claims(name):
            return kind
    known = ", ".join(each for kind in all_kinds() for each in kind.names())
    raise OptionError(f"there is no target named '{name}'; choose one of {known}, or a TOML file")


def target_of(options: Options) -> Target:
    kind = kind_named(options.target)
    for name in options.changed():
        if name in Options.OF_SOME_TARGETS and name not in kind.own_options:
            flag = f"--{name.replace('_', '-')}"
            takers = [
                each for other in all_kinds() if name in other.own_options for each in other.names()
            ]
            raise OptionError(f"{flag} needs --target {' or '.join(takers)}, not {options.target}")
    return kind(options, {})


def load(path: StrPath) -> Program:
    """Read an object that `Program.save` or `rowcast compile` wrote."""
    stored = load_object(path)
    try:
        return interfaced(target_kind(stored.target).load(stored))
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
