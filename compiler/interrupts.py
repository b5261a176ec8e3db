"""Makes Ctrl-C arrive as a `KeyboardInterrupt`, wherever it lands.

Python raises it in whatever code happens to run. MLIR turns an exception in a callback into a
`RuntimeError`, an extension that is being imported turns it into an `ImportError`, and one in a
finaliser is printed and dropped.
"""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

_RETRY_SECONDS = 0.05


@contextmanager
def interruptible() -> Iterator[None]:
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = threading.Event()
    retries: list[threading.Timer] = []
    usual_hook = sys.unraisablehook

    def interrupt(*_: object) -> NoReturn:
        pressed.set()
        raise KeyboardInterrupt

    def retry_if_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is KeyboardInterrupt:
            retries.append(threading.Timer(_RETRY_SECONDS, _thread.interrupt_main))
            retries[-1].start()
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
