"""Makes Ctrl-C arrive as a `KeyboardInterrupt`, wherever it lands.

Python raises it in whatever code happens to run. MLIR turns an exception in a callback into a
`RuntimeError`, and one in a finaliser is printed and dropped. An extension module that is being
initialised may crash on it, so there it is put off.
"""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader
from types import FrameType

_RETRY_SECONDS = 0.05
_LOADING = (ExtensionFileLoader.create_module.__code__, ExtensionFileLoader.exec_module.__code__)


@contextmanager
def interruptible() -> Iterator[None]:
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = threading.Event()
    retries: list[threading.Timer] = []
    usual_hook = sys.unraisablehook

    def retry_soon() -> None:
        retries.append(threading.Timer(_RETRY_SECONDS, _thread.interrupt_main))
        retries[-1].start()

    def interrupt(_signal: int, frame: FrameType | None) -> None:
        pressed.set()
        if not _is_loading_extension(frame):
            raise KeyboardInterrupt
        retry_soon()

    def retry_if_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is KeyboardInterrupt:
            retry_soon()
        else:
            usual_hook(dropped)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = retry_if_dropped
    try:
        yield
    finally:
        for retry in retries:
            retry.cancel()
        sys.unraisablehook = usual_hook
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed.is_set():
            raise KeyboardInterrupt


def _is_loading_extension(frame: FrameType | None) -> bool:
    while frame and frame.f_code not in _LOADING:
        frame = frame.f_back
    return frame is not None
