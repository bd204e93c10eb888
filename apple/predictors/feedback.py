"""The feedback predictor F(x, theta)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from apple.envs.vector import FeatureCount
from apple.feedback.levels import check_levels
from apple.fields import check_instance
from apple.parameters import ParameterSpace
from apple.predictors.networks import (
    apply_gradient_step,
    check_device,
    check_widths,
    create_adam,
    create_mlp,
    to_numpy,
)
from apple.runtime.checks import FloatArray, InputError, check_array, check_choice, check_integer

_CONTINUOUS_CLASS_COUNT = 11


class FeedbackModel(nn.Module):
    """Predicts the rating of a parameter set in a state.

    Args:
        features: The size of a state.
        space: The parameter space.
        levels: The number of rating levels; ``None`` if continuous.
        head: ``"cross_entropy"`` or ``"mse"``. By default the first for levels and the second for
            continuous ratings, as in the paper. Cross-entropy interpolates a rating linearly
            between the two nearest classes.
        hidden: The widths of the hidden layers.
        learning_rate: The Adam learning rate.
        device: The torch device.
    """

    values: Tensor

    def __init__(
        self,
        features: int = 721,
        space: ParameterSpace | None = None,
        levels: int | None = 3,
        head: str | None = None,
        hidden: Sequence[int] = (128, 128),
        learning_rate: float = 1e-3,
        device: str = "cpu",
    ) -> None:
        super().__init__()
        feature_count = check_integer("FeedbackModel.features", features, 1)
        self.features = features if isinstance(features, FeatureCount) else feature_count
        self.space: ParameterSpace = check_instance(
            "space", ParameterSpace() if space is None else space, ParameterSpace
        )
        levels = check_levels("FeedbackModel.levels", levels)
        head = ("cross_entropy" if levels else "mse") if head is None else head
        self.head = check_choice("FeedbackModel.head", head, ("cross_entropy", "mse"))
        output_count = 1 if head == "mse" else levels or _CONTINUOUS_CLASS_COUNT
        widths = check_widths("FeedbackModel.hidden", hidden)
        # The first layer is split, so that one pass over a state serves many parameter sets.
        self.state_layer = nn.Linear(self.features, widths[0])
        self.parameter_layer = nn.Linear(len(self.space), widths[0], bias=False)
        self.layers = create_mlp([*widths, output_count])
        self.register_buffer("values", torch.linspace(0, 1, output_count), persistent=False)
        self.device = check_device(device)
        self.to(self.device)
        self.optimizer = create_adam(
            self.parameters(), "FeedbackModel.learning_rate", learning_rate
        )

    def forward(self, embedded: Tensor, unit: Tensor) -> Tensor:
        """Return the head's outputs from ``state_layer(states)`` and normalized parameters."""
        return self.layers((embedded + self.parameter_layer(unit)).relu_())

    def expected(self, embedded: Tensor, unit: Tensor) -> Tensor:
        """Return the expected rating. The arguments are :meth:`forward`'s, and broadcast."""
        outputs = self(embedded, unit)
        return outputs[..., 0] if self.head == "mse" else outputs.softmax(-1) @ self.values

    def learn(self, embedded: Tensor, unit: Tensor, ratings: Tensor) -> Tensor:
        """Take one gradient step towards ``ratings``, and return the loss before it."""
        outputs = self(embedded, unit)
        if self.head == "mse":
            loss = nn.functional.mse_loss(outputs[:, 0], ratings)
        else:
            class_probabilities = (
                1 - (ratings[:, None] - self.values).abs() * (len(self.values) - 1)
            ).relu()
            loss = nn.functional.cross_entropy(outputs, class_probabilities)
        apply_gradient_step(self.optimizer, loss)
        return loss.detach()

    @torch.no_grad()
    def predict(self, states: Any, parameters: Any) -> FloatArray:
        """Return the expected rating, from 0 to 1, of each state with its row of parameters."""
        states = self.as_states(states)
        return to_numpy(
            self.expected(self.state_layer(states), self.as_unit(parameters, len(states)))
        )

    def fit(self, states: Any, parameters: Any, ratings: Any) -> float:
        """Take one gradient step on a batch of arrays, and return the loss before it."""
        states, normalized_parameters, ratings = self.as_batch(states, parameters, ratings)
        return float(self.learn(self.state_layer(states), normalized_parameters, ratings))

    def as_tensor(self, array: np.ndarray) -> Tensor:
        """Return an array as float32 on this model's device."""
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device, torch.float32)

    def as_states(self, states: Any) -> Tensor:
        """Check states, shape ``(batch, features)``, and return them as a tensor."""
        return self.as_tensor(check_array("States", states, (None, self.features)))

    def as_unit(self, parameters: Any, rows: int) -> Tensor:
        """Check parameters, in the planner's units, and return them normalized as a tensor."""
        return self.as_tensor(self.space.to_unit(self.space.check(parameters, rows)))

    def as_batch(self, states: Any, parameters: Any, ratings: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Check a batch, and return states, normalized parameters and ratings as tensors."""
        states = self.as_states(states)
        ratings = check_array("Ratings", ratings, (len(states),))
        if not len(ratings) or ratings.min() < 0 or ratings.max() > 1:
            raise InputError(
                "ratings must contain at least one value, each from 0 (worst) to 1 (best)."
            )
        return states, self.as_unit(parameters, len(states)), self.as_tensor(ratings)
