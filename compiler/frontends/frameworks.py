"""Runs TensorFlow or LiteRT without its log noise, and turns its exceptions into ours."""

import importlib
import importlib.util
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from rowcast.support.errors import ModelError, RowcastError

_SHOW_LOGS = "ROWCAST_TENSORFLOW_LOGS"
_STDERR = 2
_LONGEST_CAUSE = 400


def require(package: str) -> ModuleType:
    """Imports a package of the `tensorflow` extra, or says how to install it."""
    if importlib.util.find_spec(package) is None:
        raise ModelError(
            f"reading this model needs the Python package {package}: "
            "in rowcast's source folder, run pip install '.[tensorflow]'"
        )
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    if not os.environ.get(_SHOW_LOGS):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with quiet():
        return importlib.import_module(package)


@contextmanager
def quiet() -> Iterator[None]:
    """Drops what TensorFlow logs. Its C++ side writes straight to the file descriptor."""
    if os.environ.get(_SHOW_LOGS):
        yield
        return
    sys.stderr.flush()
    saved, disabled = os.dup(_STDERR), logging.root.manager.disable
    try:
        with Path(os.devnull).open("wb") as sink, warnings.catch_warnings(action="ignore"):
            os.dup2(sink.fileno(), _STDERR)
            logging.disable(logging.ERROR)
            yield
    finally:
        sys.stderr.flush()
        logging.disable(disabled)
        os.dup2(saved, _STDERR)
        os.close(saved)


@contextmanager
def blaming(context: str) -> Iterator[None]:
    """TensorFlow and Keras raise every kind of exception for a file that they cannot use."""
    try:
        yield
    except RowcastError:
        raise
    except Exception as error:
        raise ModelError(f"{context}: {cause_of(error)}") from error


def cause_of(error: BaseException) -> str:
    """The sentence that matters in one of TensorFlow's messages, without the stack traces."""
    text = str(getattr(error, "message", None) or error)
    text = re.sub(r"\x1b\[\d+m|\{\{function_node [^}]*\}\}", "", text)
    text = re.sub(r"\{\{node ([^}]*)\}\}", r"\1", text)
    text = re.split(r"Stack trace for op|The op is created at|tf2xla conversion failed", text)[0]
    text = " ".join(text.split()) or type(error).__name__
    return text if len(text) <= _LONGEST_CAUSE else text[:_LONGEST_CAUSE] + "..."
