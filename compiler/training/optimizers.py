"""The update of the parameters, as `dsp` ops. The formulas are those of Keras."""

from collections.abc import Mapping

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.types import Array
from rowcast.training.recipe import Recipe

_SQUARE_DECAY = 0.999
_EPSILON = 1e-7


def first_state(recipe: Recipe, weights: Mapping[str, Array]) -> dict[str, Array]:
    """The parameters, and what the optimiser remembers of each."""
    moments = ["velocity"] if recipe.optimizer == "sgd" else ["mean", "square"]
    state = {
        f"{name}:{moment}": np.zeros_like(value)
        for name, value in weights.items()
        for moment in moments
    }
    if recipe.optimizer == "adam":
        state[":decays"] = np.ones(2, np.float32)
    return {**weights, **state}


def updated(
    recipe: Recipe, state: Mapping[str, b.Tensor], gradients: Mapping[str, b.Tensor]
) -> dict[str, b.Tensor]:
    """The state after one step."""
    return (_sgd if recipe.optimizer == "sgd" else _adam)(recipe, state, gradients)


def _sgd(
    recipe: Recipe, state: Mapping[str, b.Tensor], gradients: Mapping[str, b.Tensor]
) -> dict[str, b.Tensor]:
    after: dict[str, b.Tensor] = {}
    for name, gradient in gradients.items():
        with b.layer(f"{name}:update"):
            velocity = state[f"{name}:velocity"] * recipe.momentum - gradient * recipe.rate
            after |= {name: state[name] + velocity, f"{name}:velocity": velocity}
    return after


def _adam(
    recipe: Recipe, state: Mapping[str, b.Tensor], gradients: Mapping[str, b.Tensor]
) -> dict[str, b.Tensor]:
    with b.layer("adam"):
        # Both moments start at 0, so after n steps they fall short by a share of decay ** n.
        decays = state[":decays"] * np.array([recipe.momentum, _SQUARE_DECAY])
        rate = b.sqrt(1 - decays[1]) / (1 - decays[0]) * recipe.rate
    after = {":decays": decays}
    for name, gradient in gradients.items():
        with b.layer(f"{name}:update"):
            mean, square = state[f"{name}:mean"], state[f"{name}:square"]
            mean += (gradient - mean) * (1 - recipe.momentum)
            square += (gradient * gradient - square) * (1 - _SQUARE_DECAY)
            after[name] = state[name] - mean * rate / (b.sqrt(square) + _EPSILON)
            after |= {f"{name}:mean": mean, f"{name}:square": square}
    return after
