"""An MLIR-based compiler that puts trained neural networks on a vector DSP."""

import importlib
from typing import TYPE_CHECKING, Any

from rowcast.support.errors import (
    FormatError,
    InputError,
    LimitError,
    ModelError,
    RowcastError,
    TrapError,
    UnsupportedError,
)
from rowcast.support.interrupts import interruptible

if TYPE_CHECKING:
    from rowcast.api import compile
    from rowcast.options import OptionError
    from rowcast.runtime.program import Program, Result
    from rowcast.targets.base import load
    from rowcast.training import train

__version__ = "0.2.0"

__all__ = [
    "FormatError",
    "InputError",
    "LimitError",
    "ModelError",
    "OptionError",
    "Program",
    "Result",
    "RowcastError",
    "TrapError",
    "UnsupportedError",
    "compile",
    "load",
    "train",
]

# These load on first use, so that running an object imports neither MLIR, ONNX nor TensorFlow.
_HOMES = {
    "OptionError": "options",
    "Program": "runtime.program",
    "Result": "runtime.program",
    "compile": "api",
    "load": "targets.base",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rowcast' has no attribute {name!r}")
    with interruptible():
        return getattr(importlib.import_module(f"rowcast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
