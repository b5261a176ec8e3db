"""Judges graphs in another process."""

import contextlib
import multiprocessing

from tests.fuzz.judge import Fault, judge
from tests.fuzz.reach import reached

SECONDS_A_GRAPH = 300


class Worker:
    """An abort or a hang of the compiler is one more fault, and not the end of the run."""

    def __init__(self):
        self._process = self._pipe = None
        self.reached = set()
        """The mechanisms that the last graph used."""

    def judge(self, sample, configuration):
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, far_end = context.Pipe()
            self._process = context.Process(target=serve, args=[far_end], daemon=True)
            self._process.start()
            far_end.close()
        self._pipe.send((sample, configuration))
        try:
            if self._pipe.poll(SECONDS_A_GRAPH):
                fault, self.reached = self._pipe.recv()
                return fault
            fault = Fault("hang", f"no result after {SECONDS_A_GRAPH} s")
        except EOFError:
            fault = Fault("abort", "the process died")
        self._process.kill()
        self._process.join()
        self._process = None
        return fault


def serve(pipe):
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            with reached() as names:
                fault = judge(*pipe.recv())
            pipe.send((fault, names))
