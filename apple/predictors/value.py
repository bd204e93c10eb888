"""The action-value function Q(state, parameters), for reinforcement learning."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class TwinCritic(nn.Module):
    """TD3's two Q networks, with their layers stacked into one batched matrix product.

    Args:
        input_count: The number of state features plus the number of parameters.
        hidden: The widths of the hidden layers.
    """

    def __init__(self, input_count: int, hidden: Sequence[int]) -> None:
        super().__init__()
        shapes = list(itertools.pairwise([input_count, *hidden, 1]))
        self.weights = nn.ParameterList(
            _create_uniform_parameter(fan_in, (2, fan_in, fan_out)) for fan_in, fan_out in shapes
        )
        self.biases = nn.ParameterList(
            _create_uniform_parameter(fan_in, (2, 1, fan_out)) for fan_in, fan_out in shapes
        )
        self._layers = list(zip(self.weights, self.biases, strict=True))

    def forward(self, states: Tensor, normalized_actions: Tensor, use_both: bool = True) -> Tensor:
        """Return Q values, shape ``(2, batch)``; ``(1, batch)`` without ``use_both``."""
        activations = torch.cat([states, normalized_actions], dim=1).expand(1 + use_both, -1, -1)
        for index, (weight, bias) in enumerate(self._layers):
            if not use_both:
                weight = weight[:1]
                bias = bias[:1]
            activations = torch.baddbmm(bias, activations.relu() if index else activations, weight)
        return activations[..., 0]


def _create_uniform_parameter(input_count: int, shape: tuple[int, ...]) -> nn.Parameter:
    """Return a parameter initialized as ``nn.Linear`` initializes its weights."""
    return nn.Parameter(torch.empty(shape).uniform_(-(input_count**-0.5), input_count**-0.5))
