"""One training step as a module: a batch comes in, its loss goes out, and the state moves on."""

from collections.abc import Mapping

import numpy as np
from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects.types import Array
from rowcast.frontends.nnl.emit import emit_network
from rowcast.frontends.nnl.network import Network
from rowcast.passes.autodiff import value_and_gradient
from rowcast.training import optimizers
from rowcast.training.dataset import PRESENCE, Dataset
from rowcast.training.losses import sample_losses
from rowcast.training.recipe import Recipe

LOSS = "<loss>"


def step_module(
    network: Network,
    recipe: Recipe,
    dataset: Dataset,
    state: Mapping[str, Array],
    constants: Mapping[str, Array],
) -> ir.Module:
    """The module still holds calls, which the `differentiate` pass resolves."""
    with b.Graph() as graph:
        batch = {
            name: graph.input(name, (recipe.batch_size, *array.shape[1:]), array.dtype)
            for name, array in dataset.arrays.items()
        }
        batch[PRESENCE] = graph.input(PRESENCE, (recipe.batch_size,))
        kept = {name: graph.state(name, value) for name, value in state.items()}
        weights = {node.name: kept[node.name] for node in network.parameters if node.name in kept}
        has_fillers = len(dataset) % recipe.batch_size > 0
        loss, gradients = _loss_and_gradients(
            network, recipe, batch, weights, constants, has_fillers
        )
        graph.output(LOSS, loss)
        for name, value in optimizers.updated(recipe, kept, gradients).items():
            graph.update(name, value)
    return graph.module


def _loss_and_gradients(
    network: Network,
    recipe: Recipe,
    batch: Mapping[str, b.Tensor],
    weights: Mapping[str, b.Tensor],
    constants: Mapping[str, Array],
    has_fillers: bool,
) -> tuple[b.Tensor, dict[str, b.Tensor]]:
    """Both are means over the batch. The sum is differentiated, so `backward:` sees no batch."""
    arguments = {**weights, **batch}

    def total_loss(values: list[b.Tensor]) -> list[b.Tensor]:
        named = dict(zip(arguments, values, strict=True))
        sources = {name: b.constant(value, np.float32) for name, value in constants.items()}
        for node in network.inputs:
            if node.name in constants:
                shape = (recipe.batch_size, *network.host_shape(node))
                sources[node.name] = b.broadcast_to(sources[node.name], shape)
        known = (node.name for node in (*network.inputs, *network.parameters))
        sources |= {name: named[name] for name in known if name in named}
        presence = named[PRESENCE] if has_fillers else None
        outputs = emit_network(
            network, sources, recipe.batch_size, differentiable=True, presence=presence
        )
        with b.layer("loss"):
            losses = [
                sample_losses(recipe.loss, network, node, outputs[node.name], named.get(node.name))
                for node in network.outputs
            ]
            return [(sum(losses[1:], losses[0]) * named[PRESENCE]).sum()]

    with b.layer("loss"):
        (total,), sums = value_and_gradient(
            "loss", total_loss, list(arguments.values()), range(len(weights))
        )
        share = 1 / batch[PRESENCE].sum()
    gradients = {}
    for name, gradient in zip(weights, sums, strict=True):
        with b.layer(f"{name}:update"):
            gradients[name] = gradient * share
    with b.layer("loss"):
        return total * share, gradients
