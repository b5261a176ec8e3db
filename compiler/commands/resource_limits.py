"""Turns a crash under a tight `ulimit` into an error that names the limit.

A native library that is refused memory or a thread may abort, or exit by itself, and no handler in
its process can report that. So under such a limit a command runs in a child process.
"""

import ctypes
import os
import resource
import signal
import sys
import tempfile
import textwrap
import traceback
from collections.abc import Callable
from typing import IO, NoReturn

from rowcast.support.errors import LimitError

# For each flag of `ulimit`: its resource, its unit, and a value that no command needs more than.
_LIMITS = {
    "-v": (resource.RLIMIT_AS, 1024, 1 << 40),
    "-d": (resource.RLIMIT_DATA, 1024, 1 << 40),
    "-s": (resource.RLIMIT_STACK, 1024, 4 << 20),
    "-n": (resource.RLIMIT_NOFILE, 1, 256),
    "-u": (resource.RLIMIT_NPROC, 1, 256),
    "-t": (resource.RLIMIT_CPU, 1, 1 << 20),
}
_PASSED_ON = {signal.SIGINT, signal.SIGTERM}
# The child adds this to its status, which tells it from a status that a library exits with.
_FINISHED = 64
_LOADER_FAILED = 127
_PR_SET_PDEATHSIG = 1
_STDERR = 2
_LONGEST_CAUSE = 200


def tight_limits() -> list[str]:
    """Those that may stop a command, as a shell would set them."""
    return [
        f"`ulimit {flag} {limit // unit}`"
        for flag, (kind, unit, ample) in _LIMITS.items()
        if 0 <= (limit := resource.getrlimit(kind)[0]) < ample
    ]


def blame_limits(cause: str) -> str:
    limits = " and ".join(tight_limits())
    memory = "memory " if "-v" in limits or "-d" in limits else ""
    return (
        f"the command failed under {limits}; that {memory}limit is probably too low, so raise it "
        f"and try again ({textwrap.shorten(cause, _LONGEST_CAUSE)})"
    )


def supervised(command: Callable[[], int]) -> int:
    """The command's exit status, or a `LimitError` if it did not live to give one."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
        if (child := os.fork()) == 0:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            _serve(command, log)
        status = _wait_for(child)
        log.seek(0)
        said = log.read()
    if status >= _FINISHED and status != _LOADER_FAILED:
        sys.stderr.write(said)
        return status - _FINISHED
    if -status in _PASSED_ON:
        return 128 - status
    ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    raise LimitError(blame_limits(said.strip().rpartition("\n")[2] or str(ending)))


def _serve(command: Callable[[], int], log: IO[str]) -> NoReturn:
    """Python's messages still reach the user at once. Those of native code go to the log."""
    status = 1
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # Each of OpenBLAS's threads would take tens of megabytes, and have little to do.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        sys.stderr = os.fdopen(os.dup(_STDERR), "w", buffering=1, errors="backslashreplace")
        os.dup2(log.fileno(), _STDERR)
        outcome = command()
        sys.stdout.flush()
        sys.stderr.flush()
        status = outcome + _FINISHED
    except BaseException:
        traceback.print_exc(file=log)
        log.flush()
    finally:
        os._exit(status)


def _wait_for(child: int) -> int:
    """Its exit status, or minus the signal that ended it."""
    while True:
        received = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif received.si_pid:  # A terminal's Ctrl-C has no sender, and reaches the child too.
            os.kill(child, received.si_signo)
