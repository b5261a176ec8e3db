"""A front end's table from the names of operators to their rules, which plug-ins may extend."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Rule = Callable[..., Any]
_Entry = TypeVar("_Entry")
_Rule = TypeVar("_Rule", bound=Rule)

Additions = dict[tuple[int, str], Any]
"""A plug-in's entries, by the identity of their table and their name."""

_collector: ContextVar[tuple[Additions, Callable[[Rule], Rule]]] = ContextVar("collector")
_additions: ContextVar[Additions] = ContextVar("additions")


class OperatorTable(Mapping[str, _Entry]):
    def __init__(self) -> None:
        self._own: dict[str, _Entry] = {}

    def register(
        self, *names: str, entry: Callable[[Rule], Any] = lambda rule: rule
    ) -> Callable[[_Rule], _Rule]:
        """A decorator. `entry` makes what the table holds from the function."""

        def add(rule: _Rule) -> _Rule:
            if _is_plugin_running():
                additions, guarded = _collector.get()
                additions.update({(id(self), name): entry(guarded(rule)) for name in names})
            else:
                self._own.update(dict.fromkeys(names, entry(rule)))
            return rule

        return add

    def __getitem__(self, name: str) -> _Entry:
        found: _Entry = _additions.get({}).get((id(self), name)) or self._own[name]
        return found

    def __iter__(self) -> Iterator[str]:
        added = (name for table, name in _additions.get({}) if table == id(self))
        return iter(dict.fromkeys([*self._own, *added]))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _is_plugin_running() -> bool:
    """A plug-in may be the first to import a front end, whose own operators are not its."""
    frame = inspect.currentframe() if _collector.get(None) else None
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame is not None and not frame.f_globals["__name__"].startswith("rowcast.")


@contextmanager
def collecting(guard: Callable[[Rule], Rule]) -> Iterator[Additions]:
    """What a plug-in registers inside goes here, each rule through `guard`, and into no table."""
    additions: Additions = {}
    token = _collector.set((additions, guard))
    try:
        yield additions
    finally:
        _collector.reset(token)


@contextmanager
def extended(additions: Additions) -> Iterator[None]:
    token = _additions.set(additions)
    try:
        yield
    finally:
        _additions.reset(token)
