"""`--plugin`: Python files that add operators, rewrites and passes to one compilation.

Running a file registers its operators. Its passes and its patterns are found among its globals.
"""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from mlir import ir

from rowcast.dialects.build import Tensor
from rowcast.dialects.verify import verify
from rowcast.frontends import operator_table
from rowcast.frontends.operator_table import Additions
from rowcast.options import StrPath
from rowcast.passes.manager import Pass
from rowcast.passes.rewrite import Pattern, PatternPass, pattern_pass
from rowcast.passes.settings import Settings
from rowcast.support.errors import RowcastError, UnsupportedError
from rowcast.support.files import read_text


class PluginError(RowcastError):
    """A plug-in cannot be loaded, or has failed."""


@dataclass(frozen=True)
class Plugins:
    additions: Additions
    passes: list[Pass]
    files: dict[str, str]
    """The file of each pass, by the pass's name."""

    def operators(self) -> AbstractContextManager[None]:
        """Inside it, the front ends know the plug-ins' operators."""
        return operator_table.extended(self.additions)

    def check_places(self, own: Sequence[Pass]) -> None:
        known = [step.name for step in own]
        for step in self.passes:
            start = f"plug-in {self.files[step.name]}: the pass {step.name!r}"
            if step.name in known:
                raise PluginError(f"{start} has the name of another")
            if step.after not in known:
                raise PluginError(
                    f"{start} is to run after {step.after!r}, but there are only {', '.join(known)}"
                )
            known.append(step.name)


def load_plugins(paths: Sequence[StrPath]) -> Plugins:
    """A later file's operator replaces an earlier one's."""
    loaded = [_load(str(path), read_text(path)) for path in dict.fromkeys(paths)]
    return Plugins(
        {key: entry for each in loaded for key, entry in each.additions.items()},
        [step for each in loaded for step in each.passes],
        {name: file for each in loaded for name, file in each.files.items()},
    )


@lru_cache(maxsize=16)
def _load(path: str, source: str) -> Plugins:
    """A file runs once, until it is edited."""
    module = ModuleType(f"rowcast_plugin_{len(sys.modules)}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with _blaming(path), operator_table.collecting(lambda rule: _guarded_rule(path, rule)) as added:
        exec(compile(source, path, "exec"), vars(module))
    found = [item for item in vars(module).values() if not _is_imported(item)]
    passes = list(dict.fromkeys(item for item in found if isinstance(item, Pass)))
    used = {each for step in passes if isinstance(step, PatternPass) for each in step.patterns}
    if loose := [item for item in found if isinstance(item, Pattern) and item not in used]:
        name = "".join(c if c.isalnum() else "-" for c in Path(path).stem)
        passes.append(pattern_pass(f"plugin-{name}", f"The rewrites of {path}.", loose))
    if not (added or passes):
        raise PluginError(f"plug-in {path}: it defines no operator, pattern or pass")
    guarded = [_guarded_pass(path, step) for step in passes]
    return Plugins(added, guarded, {step.name: path for step in passes})


def _is_imported(item: object) -> bool:
    """Whether this is one of rowcast's own passes or patterns."""
    if not isinstance(item, Pass | Pattern):
        return False
    own = (module for name, module in list(sys.modules.items()) if name.startswith("rowcast."))
    return any(item is value for module in own for value in vars(module).values())


def _guarded_rule(path: str, rule: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(rule)
    def guarded(*arguments: Any) -> Any:
        with _blaming(path):
            result = rule(*arguments)
            parts = result if isinstance(result, list | tuple) else [result]
            if not all(isinstance(part, Tensor) for part in parts):
                raise TypeError(f"an operator must give tensors, not a {type(result).__name__}")
        return result

    return guarded


def _guarded_pass(path: str, step: Pass) -> Pass:
    def run(module: ir.Module, settings: Settings) -> None:
        with _blaming(path, f"the pass {step.name!r}: "):
            with step.form(module) as subject:
                step.run(subject, settings)
            verify(module)

    return Pass(step.name, step.summary, run, step.after)


@contextmanager
def _blaming(path: str, doing: str = "") -> Iterator[None]:
    try:
        yield
    except (UnsupportedError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == path]
        kind = "" if isinstance(error, RowcastError) else f"{type(error).__name__}: "
        raise PluginError(f"plug-in {path}{''.join(lines[-1:])}: {doing}{kind}{error}") from error
