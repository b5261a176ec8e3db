"""Train an NNL network, with the backward pass and the update compiled for the target."""

import argparse
import json
from dataclasses import fields
from pathlib import Path

from rowcast.commands.model_flags import add_model_arguments, read_options
from rowcast.options import OptionError
from rowcast.runtime.weights import save_weights
from rowcast.support.file_guard import claim
from rowcast.support.terminal import printable
from rowcast.training import train
from rowcast.training.recipe import LOSSES, OPTIMIZERS, Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("training").add_argument
    add(
        "--data",
        type=Path,
        required=True,
        metavar="FILE",
        help="an .npz with the samples of each input, and the targets or labels of each output",
    )
    add("-o", dest="trained", type=Path, required=True, metavar="FILE", help="the weights to write")
    add("--epochs", type=int, metavar="N", help=f"passes over the data; {Recipe.epochs} by default")
    add("--batch-size", type=int, metavar="N", help=f"{Recipe.batch_size} by default")
    add("--optimizer", choices=OPTIMIZERS, help=f"{Recipe.optimizer} by default")
    rates = ", ".join(f"{rate} for {name}" for name, rate in OPTIMIZERS.items())
    add("--learning-rate", "--lr", type=float, metavar="RATE", help=f"by default {rates}")
    add("--momentum", type=float, metavar="M", help=f"{Recipe.momentum} by default")
    add(
        "--loss",
        choices=LOSSES,
        help="by default cross-entropy for class labels, and else squared-error; "
        "'network' minimises the network's own outputs",
    )
    add("--seed", type=int, metavar="N", help="of the first weights and the order of samples")
    add(
        "--checkpoint",
        type=Path,
        metavar="FILE",
        help="keep the checkpoint here; by default it lies beside the weights until they are done",
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--resume", action="store_true", help="fail unless there is a checkpoint")
    start.add_argument("--restart", action="store_true", help="ignore any checkpoint")
    add("--json", action="store_true", help="print the losses as JSON")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    checkpoint = args.checkpoint or Path(f"{args.trained}.checkpoint")
    claim(args.trained)
    if args.resume and not checkpoint.exists():
        raise OptionError(f"there is no checkpoint {checkpoint} to resume")
    recipe = {field.name: getattr(args, field.name) for field in fields(Recipe)}
    options = vars(read_options(args))
    training = train(
        args.model, args.data, checkpoint=checkpoint, restart=args.restart, **recipe, **options
    )
    save_weights(args.trained, training.weights)
    if not args.checkpoint:
        checkpoint.unlink(missing_ok=True)

    if args.json:
        print(
            json.dumps({name: value for name, value in vars(training).items() if name != "weights"})
        )
        return 0
    first, last, epochs = training.losses[0], training.losses[-1], len(training.losses)
    later = f", {last:.4g} in epoch {epochs}" * (epochs > 1)
    print(f"{training.loss} loss {first:.4g} in epoch 1{later}")
    cycles = f" of {training.step_cycles:,} cycles" if training.step_cycles else ""
    count = sum(value.size for value in training.weights.values())
    print(
        f"{printable(str(args.trained))}: {count:,} weights, after {training.steps:,} steps{cycles}"
    )
    return 0
