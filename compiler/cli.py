"""The `rowcast` command. Each subcommand is a file in `commands/`, imported only when it runs."""

import argparse
import errno
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import rowcast
from rowcast.commands.resource_limits import blame_limits, supervised, tight_limits
from rowcast.support.errors import LimitError, RowcastError
from rowcast.support.file_guard import guarding
from rowcast.support.interrupts import interruptible
from rowcast.support.terminal import print_error

BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141
_EXHAUSTED = (errno.ENOMEM, errno.EMFILE, errno.EAGAIN)

COMMANDS = {
    "compile": "compile a model to an object",
    "run": "run an object",
    "compare": "cycles against the handwritten library, layer by layer",
    "verify": "results against the source framework",
    "profile": "where the cycles go",
    "diff": "two objects, layer by layer",
    "sweep": "cycles and memory over a grid of machines and precisions",
    "calibrate": "measure the ranges that int8 needs, and write them to a table",
    "train": "train an NNL network",
    "opt": "run passes on an MLIR file",
    "llc": "compile LLVM IR for the DSP",
    "as": "assemble DSP assembly into an object",
    "objdump": "disassemble an object",
    "targets": "list the targets, or print a machine file",
    "ops": "list the operators that can be imported",
    "example": "write an example model",
}


class _Parser(argparse.ArgumentParser):
    """Reports a wrong flag as any other bad input is reported."""

    def error(self, message: str) -> NoReturn:
        raise RowcastError(f"{message} (see `{self.prog} --help`)")


def main(argv: Sequence[str] | None = None) -> int:
    """With no arguments, it is the program, and has the process to itself."""
    if argv is not None:
        return _run(argv)
    command = partial(_run, sys.argv[1:])
    if sys.argv[1:2] == ["compile"]:
        gc.disable()  # The passes pause it anyway, and the process ends with them.
    try:
        return supervised(command) if tight_limits() else command()
    except LimitError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(_under_limits(str(error)))
    finally:
        gc.freeze()  # Or Python searches millions of objects for cycles as it exits.


def _run(argv: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A layer's name may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with interruptible(), guarding():
            status = _dispatch(argv)
            sys.stdout.flush()
    except RowcastError as error:
        return _fail(str(error))
    except BrokenPipeError:
        # Python flushes stdout once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        # A library that cannot be loaded gives no number.
        return _fail(_under_limits(cause) if error.errno in (None, *_EXHAUSTED) else cause)
    except MemoryError as error:
        return _fail(_under_limits(f"this computer ran out of memory. {error}".rstrip()))
    except SystemExit as stop:  # argparse has printed the help or the version.
        return int(stop.code or 0)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    return status


def command_parser(name: str) -> argparse.ArgumentParser:
    """The parser of one subcommand. Its `run` default is the function that carries it out."""
    # `as` is a keyword, so its file has a longer name.
    command = importlib.import_module(f"rowcast.commands.{'assemble' if name == 'as' else name}")
    parser = _Parser(prog=f"rowcast {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    parser.set_defaults(run=command.run)
    return parser


def _dispatch(argv: Sequence[str]) -> int:
    listing = "\n".join(f"  {name:11}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="rowcast",
        description=rowcast.__doc__,
        epilog=f"commands:\n{listing}\n\n`rowcast COMMAND --help` lists a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"rowcast {rowcast.__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below")
    name = parser.parse_args(argv[:1] or ["--help"]).command
    args = command_parser(name).parse_args(argv[1:])
    return int(args.run(args))


def _under_limits(cause: str) -> str:
    return blame_limits(cause) if tight_limits() else cause


def _fail(message: str) -> int:
    print_error(message)
    return BAD_INPUT
