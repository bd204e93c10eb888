"""Base classes of the policies that are trained in torch."""

import abc
from typing import Any

from torch import Tensor, nn

from apple.envs.vector import FeatureCount
from apple.fields import check_instance
from apple.parameters import ParameterSpace
from apple.policies.base import ParameterPolicy
from apple.policies.trained import TrainedPolicy
from apple.policies.verification import check_outputs, sample_states, translate_conversion_errors
from apple.predictors.feedback import FeedbackModel
from apple.predictors.networks import Arrays
from apple.runtime.checks import FloatArray
from apple.runtime.networks import NETWORKS


class TorchPolicy(nn.Module, ParameterPolicy):
    """A policy that learns in torch, and has an equivalent that needs only NumPy.

    Args:
        features: The length of a state. An env's ``features`` also gives the encoder and period.
        space: The parameters to set.
    """

    def __init__(self, features: int, space: ParameterSpace) -> None:
        super().__init__()
        self.features = features
        self.space = space
        if isinstance(features, FeatureCount):
            self.encoder = features.encoder
            self.period = features.period
            self.robot = features.robot
            self.controller = features.controller

    def freeze(self) -> TrainedPolicy:
        """Return a greedy copy that needs no torch; raise if it would compute other outputs."""
        frozen = self.copy_weights()
        states = sample_states(self.encoder, self.space, self.features)
        with translate_conversion_errors(self):
            self._check_outputs(states, self.select(states), frozen.network(states))
        return frozen

    def copy_weights(self) -> TrainedPolicy:
        """Like :meth:`freeze`, without the output check, which concurrent training would fail."""
        with translate_conversion_errors(self):
            kind, arrays = self._export_network()
            NETWORKS[kind](arrays)
        frozen = TrainedPolicy(kind, arrays, self.space, self.encoder, self.period)
        frozen.robot = self.robot
        frozen.controller = self.controller
        return frozen

    def _check_outputs(self, states: FloatArray, expected: FloatArray, actual: FloatArray) -> None:
        check_outputs(self, self.space, expected, actual)

    @abc.abstractmethod
    def _export_network(self) -> tuple[str, Arrays]:
        """Return the kind and weights of the equivalent runtime network."""


class FeedbackPolicy(TorchPolicy):
    """A policy that maximises the rating that its feedback model predicts."""

    def __init__(self, model: FeedbackModel) -> None:
        check_instance("model", model, FeedbackModel)
        super().__init__(model.features, model.space)
        self.model = model
        self.progress = 0.0
        """The completed fraction of training, from 0 to 1, for exploration schedules."""
        self.signals = 0
        """The number of ratings in the model's training data."""

    def update(self, states: Any, parameters: Any, ratings: Any) -> dict[str, float]:
        """Take one gradient step of the model and the policy on a batch; return the losses."""
        losses = self.learn(*self.model.as_batch(states, parameters, ratings))
        return {name: float(value) for name, value in losses.items()}

    @abc.abstractmethod
    def learn(self, states: Tensor, unit: Tensor, ratings: Tensor) -> dict[str, Tensor]:
        """Like :meth:`update`, on validated tensors. ``unit`` is the normalized parameters."""
