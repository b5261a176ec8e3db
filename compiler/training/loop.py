"""`rowcast.train`: feeds batches to the compiled step. The host does no arithmetic on weights."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from rowcast.dialects.types import Array
from rowcast.driver.pipeline import compile_module
from rowcast.options import Options, StrPath
from rowcast.passes.autodiff import DIFFERENTIATE
from rowcast.runtime.program import Program
from rowcast.support.file_guard import claim, guarding
from rowcast.support.interrupts import interruptible
from rowcast.training.checkpoint import Progress, load_checkpoint, save_checkpoint
from rowcast.training.job import Data, Job, prepare
from rowcast.training.optimizers import first_state
from rowcast.training.recipe import Recipe, TrainingError
from rowcast.training.step import LOSS, step_module

CHECKPOINT_SECONDS = 5.0


@dataclass(frozen=True)
class Training:
    """The outcome of `rowcast.train`."""

    weights: dict[str, Array]
    """Every parameter by name, ready for `constants=`."""
    losses: list[float]
    """The mean loss of each epoch."""
    loss: str
    """Which loss that is."""
    steps: int
    step_cycles: int | None
    """The cycles of the last step, on a DSP."""


@interruptible()
@guarding()
def train(
    model: StrPath,
    data: Data,
    *,
    checkpoint: StrPath | None = None,
    restart: bool = False,
    **keywords: Any,
) -> Training:
    """Train an NNL network on `data`: an .npz file, or a dict of arrays by port name.

    epochs, batch_size, optimizer ("adam", "sgd"), learning_rate, momentum, seed
    loss         "squared-error", "cross-entropy", or "network" if the outputs are the loss
    checkpoint   a file that is written as training goes and on Ctrl-C, and resumed if it exists
    restart      ignore what the checkpoint holds
    weights      a file of values to start from
    constants    {parameter or input: value}, held fixed

    The other keywords, such as `target`, are those of `rowcast.compile`.
    """
    own = {field.name: keywords.pop(field.name, None) for field in fields(Recipe)}
    recipe = Recipe(**{name: value for name, value in own.items() if value is not None})
    options = Options.from_keywords(keywords)
    job = prepare(Path(model), data, recipe, options)
    path = None if checkpoint is None else Path(checkpoint)
    progress = Progress(first_state(job.recipe, job.weights))
    claim(path)
    if path and path.exists() and not restart:
        with guarding(apart=True):  # A checkpoint is the one file that is read to be replaced.
            progress = load_checkpoint(path, job.identity, progress, job.epoch_steps)
        options.note(f"resuming from {path}, after {progress.steps:,} steps")
    module = step_module(job.network, job.recipe, job.dataset, progress.state, job.constants)
    run = _Run(job, compile_module(module, options, [DIFFERENTIATE]), progress, path)
    try:
        run.finish()
    except KeyboardInterrupt:
        if path and path.exists():
            options.note(f"the run is saved in {path}; repeat it to resume")
        raise
    state = progress.state | job.constants
    return Training(
        {node.name: state[node.name] for node in job.network.parameters},
        [total / len(job.dataset) for total in progress.losses],
        str(job.identity["loss"]),
        progress.steps,
        run.step_cycles,
    )


@dataclass
class _Run:
    job: Job
    program: Program
    progress: Progress
    checkpoint: Path | None
    step_cycles: int | None = None

    def finish(self) -> None:
        job, progress = self.job, self.progress
        total = job.recipe.epochs * job.epoch_steps
        bar = tqdm(total=total, initial=progress.steps, unit="step", disable=None, leave=False)
        saved_at = time.monotonic()
        with bar, _stop_requests() as stop:
            for epoch, samples, seen in self._batches():
                self._step(epoch, samples)
                bar.set_description(f"epoch {epoch + 1}/{job.recipe.epochs}", refresh=False)
                bar.set_postfix_str(f"loss {progress.losses[epoch] / seen:.4g}", refresh=False)
                bar.update()
                if stop.is_set():
                    self._save()
                    raise KeyboardInterrupt
                if self.checkpoint and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    self._save()
                    saved_at = time.monotonic()
            self._save()

    def _batches(self) -> Iterator[tuple[int, Array, int]]:
        """Each batch that is left: its epoch, its samples, and the epoch's count after it."""
        recipe, dataset = self.job.recipe, self.job.dataset
        first_epoch, done = divmod(self.progress.steps, self.job.epoch_steps)
        for epoch in range(first_epoch, recipe.epochs):
            order = dataset.order(recipe.seed, epoch)
            for start in range(done * recipe.batch_size, len(order), recipe.batch_size):
                samples = order[start : start + recipe.batch_size]
                yield epoch, samples, start + len(samples)
            done = 0

    def _step(self, epoch: int, samples: Array) -> None:
        result = self.program.run(self.job.dataset.batch(samples, self.job.recipe.batch_size))
        loss = float(result.outputs[LOSS])
        self.step_cycles = result.cycles
        self.progress.steps += 1
        if not math.isfinite(loss):
            raise self._diverged(f"the loss became {'NaN' if math.isnan(loss) else 'infinite'}")
        if epoch == len(self.progress.losses):
            self.progress.losses.append(0.0)
        self.progress.losses[epoch] += loss * len(samples)

    def _save(self) -> None:
        self.progress.state = self.program.state()
        for name, value in self.progress.state.items():
            if not np.isfinite(value).all():
                raise self._diverged(f"{name.partition(':')[0]} became NaN or infinite")
        if self.checkpoint:
            save_checkpoint(self.checkpoint, self.job.identity, self.progress)

    def _diverged(self, what: str) -> TrainingError:
        epoch = (self.progress.steps - 1) // self.job.epoch_steps + 1
        advice = f"try a learning rate below {self.job.recipe.rate:g}, or scale the inputs down"
        return TrainingError(f"{what} at step {self.progress.steps:,}, in epoch {epoch}; {advice}")


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Puts Ctrl-C off until a step is complete. A second one stops the step too."""
    stop = threading.Event()

    def request(_signal: int, _frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {number: signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
