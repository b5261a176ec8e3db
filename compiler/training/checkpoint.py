"""Checkpoints: an .npz with the whole state of a run, and a note of which run it is."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rowcast.dialects.types import Array
from rowcast.runtime.weights import read_archive, write_archive
from rowcast.support.errors import FormatError, RowcastError
from rowcast.training.recipe import TrainingError

VERSION = 1
_HEADING = f"rowcast checkpoint {VERSION}\n"
_LOSSES = ":losses"
_WAY_OUT = "pass --restart to start afresh"

Identity = Mapping[str, str | int | float]
"""What must not change between a run and its resumption."""


@dataclass
class Progress:
    """The state after `steps` steps. `losses` has the sum over the samples of each epoch begun."""

    state: dict[str, Array]
    steps: int = 0
    losses: list[float] = field(default_factory=list)


def save_checkpoint(path: Path, identity: Identity, progress: Progress) -> None:
    arrays = progress.state | {_LOSSES: np.array(progress.losses, np.float64)}
    write_archive(path, arrays, _HEADING + json.dumps({"run": identity, "steps": progress.steps}))


def load_checkpoint(path: Path, identity: Identity, fresh: Progress, epoch_steps: int) -> Progress:
    """The progress at `path`, which must be that of the run that starts as `fresh`."""
    damaged = FormatError(f"{path} is damaged, or no checkpoint of this release; {_WAY_OUT}")
    try:
        state, comment = read_archive(path)
        header = json.loads(comment.removeprefix(_HEADING))
        changed = [name for name, value in identity.items() if header["run"][name] != value]
        steps, losses = int(header["steps"]), list(map(float, state.pop(_LOSSES)))
    except (RowcastError, ValueError, KeyError, TypeError, OverflowError):
        raise damaged from None
    if changed:
        raise TrainingError(f"{path} is from a run with another {changed[0]}; {_WAY_OUT}")
    if _types(state) != _types(fresh.state) or len(losses) != -(-steps // epoch_steps):
        raise damaged
    return Progress({name: state[name] for name in fresh.state}, steps, losses)


def _types(state: Mapping[str, Array]) -> dict[str, object]:
    return {name: (array.shape, array.dtype) for name, array in state.items()}
