"""Runs the command line in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


def run_rowcast(*arguments, stdin=""):
    from rowcast.cli import main

    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        mock.patch("sys.stdin", io.StringIO(stdin)),
    ):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, stdout.getvalue(), stderr.getvalue())


def succeed(*arguments):
    """What a command prints, which must not fail."""
    status, stdout, stderr = run_rowcast(*arguments)
    assert status == 0, stderr
    return stdout
