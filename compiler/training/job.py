"""Gathers and checks all that a training run needs, before anything is compiled."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from rowcast.dialects.types import Array
from rowcast.frontends import Format, ImportRequest, detect_format
from rowcast.frontends.nnl import read_network
from rowcast.frontends.nnl.network import Network
from rowcast.frontends.nnl.parameters import checked_value, first_values
from rowcast.frontends.nnl.parser import parse
from rowcast.frontends.nnl.printer import format_program
from rowcast.frontends.nnl.source import read_source
from rowcast.frontends.signature import check_names
from rowcast.options import OptionError, Options, StrPath
from rowcast.runtime.tensor_files import read_tensors
from rowcast.runtime.weights import load_weights
from rowcast.support.errors import InputError
from rowcast.training.checkpoint import Identity
from rowcast.training.dataset import Dataset, fit_dataset
from rowcast.training.losses import default_loss
from rowcast.training.recipe import Recipe, TrainingError

Data = StrPath | Mapping[str, Any]


@dataclass(frozen=True)
class Job:
    network: Network
    recipe: Recipe
    """With no batch larger than the data."""
    dataset: Dataset
    weights: dict[str, Array]
    """The first value of each parameter that is trained."""
    constants: dict[str, Array]
    """The parameters and inputs that are held fixed."""
    identity: Identity

    @property
    def epoch_steps(self) -> int:
        return math.ceil(len(self.dataset) / self.recipe.batch_size)


def prepare(model: Path, data: Data, recipe: Recipe, options: Options) -> Job:
    _check_options(model, options)
    request = ImportRequest(shapes=options.shapes, inputs=options.inputs, outputs=options.outputs)
    network = read_network(model, request)
    sources = {node.name: node for node in (*network.inputs, *network.parameters)}
    check_names(options.constants, sources, "--const", "parameter or input")
    constants = {
        name: checked_value(network, sources[name], value)
        for name, value in options.constants.items()
    }
    given = load_weights(options.weights) if options.weights else {}
    check_names(given, (node.name for node in network.parameters), "--weights", "parameter")
    first = first_values(network, given, recipe.seed)
    weights = {name: value for name, value in first.items() if name not in constants}
    if not weights:
        raise TrainingError(f"{model} has no parameter to train")

    dataset = _read_dataset(network, data, constants, recipe.loss != "network")
    targets = (dataset.arrays[node.name].dtype for node in network.outputs)
    loss = recipe.loss or " and ".join(sorted(set(map(default_loss, targets))))
    recipe = replace(recipe, batch_size=min(recipe.batch_size, len(dataset)))
    text = format_program(parse(read_source(model)))
    identity: Identity = {
        "network": _digest([text.encode()]),
        "data set": dataset.digest(),
        "batch size": int(recipe.batch_size),
        "optimizer": recipe.optimizer,
        "momentum": float(recipe.momentum),
        "loss": loss,
        "seed": int(recipe.seed),
        "set of first weights": _digest(
            [value.tobytes() for value in (weights | constants).values()]
        ),
    }
    return Job(network, recipe, dataset, weights, constants, identity)


def _check_options(model: Path, options: Options) -> None:
    kind = detect_format(model)[0]
    if kind is not Format.NNL:
        raise TrainingError(f"{model} is in the {kind.value} format; only NNL can be trained")
    if not options.keeps_precision:
        raise OptionError("training is in fp32; choose a precision when compiling the weights")
    if options.state or options.dims:
        raise OptionError("--state and --dim do not apply to training; see --batch-size")


def _read_dataset(
    network: Network, data: Data, constants: Mapping[str, Array], has_targets: bool
) -> Dataset:
    if isinstance(data, Mapping):
        return fit_dataset(network, data, constants, has_targets)
    if not isinstance(data, str | PathLike):
        raise OptionError("the data must be an .npz file, or a dict of arrays by name")
    arrays = read_tensors(Path(data))
    try:
        return fit_dataset(network, arrays, constants, has_targets)
    except InputError as error:
        raise InputError(f"{data}: {error}") from None


def _digest(parts: list[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()
