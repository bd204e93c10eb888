"""A policy that is regularized towards its initial parameters."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from apple.policies.gaussian import GaussianPolicy, compute_gaussian
from apple.policies.trained import TrainedPolicy
from apple.predictors.feedback import FeedbackModel
from apple.runtime.checks import FloatArray, InputError, check_number


class CautiousPolicy(GaussianPolicy):
    """A squashed Gaussian with a KL penalty towards an anchor, which decays with the rating count.

    The anchor is the initial policy: the centre of the space, or a trained policy.

    Args:
        model: The feedback predictor.
        hidden: The widths of the hidden layers.
        learning_rate: The Adam learning rate.
        spread: The initial standard deviation of exploration, in normalized parameters.
        caution: After ``n`` ratings, the penalty's weight is ``caution / sqrt(n)`` per nat,
            because the model's error decreases at that rate.
        persistence: The correlation time of the exploration noise, in seconds. A rater cannot
            distinguish parameters that change within their reaction time.
    """

    def __init__(
        self,
        model: FeedbackModel,
        hidden: Sequence[int] = (64, 64),
        learning_rate: float = 3e-4,
        spread: float = 0.35,
        caution: float = 1.0,
        persistence: float = 0.0,
    ) -> None:
        super().__init__(model, hidden, learning_rate)
        self.spread = check_number("CautiousPolicy.spread", spread, 0.01, 2)
        self.caution = check_number("CautiousPolicy.caution", caution, 0)
        self.persistence = check_number("CautiousPolicy.persistence", persistence, 0)
        self._noise: FloatArray = np.empty(0)
        weight, bias = self.actor[-1].parameters()
        with torch.no_grad():
            weight.zero_()
            bias.zero_()[len(self.space) :] = math.log(self.spread)
        self.anchor = copy.deepcopy(self.actor).requires_grad_(False)

    @torch.no_grad()
    def start_from(self, policy: TrainedPolicy) -> None:
        """Copy the weights of ``policy`` to the actor and the anchor. Call it before training."""
        arrays = policy.network.arrays
        own_arrays = self.copy_weights().network.arrays
        has_same_shapes = arrays.keys() == own_arrays.keys() and all(
            array.shape == own_arrays[key].shape for key, array in arrays.items()
        )
        if not has_same_shapes or policy.space != self.space:
            raise InputError(
                "The initial policy has a different network or space: its bounds are "
                f"{policy.space.bounds}, and this policy's are {self.space.bounds}. Use its "
                "settings and robot, or a run that was trained for this robot."
            )
        for layer_index, layer in enumerate(list(self.actor)[::2]):
            for name, weights in layer.named_parameters():
                values = self.model.as_tensor(arrays[f"{name}{layer_index}"].T.copy())
                # The second half of the last layer computes log_std, and keeps its values.
                weights[: len(values)] = values
        self.anchor.load_state_dict(self.actor.state_dict())

    def _compute_penalty(
        self, states: Tensor, mean: Tensor, log_std: Tensor, unsquashed: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        normalized_shift = (mean - compute_gaussian(self.anchor, states)[0]) / self.spread
        log_ratio = log_std - math.log(self.spread)
        divergences = (normalized_shift.square() + (2 * log_ratio).exp() - 1) / 2 - log_ratio
        divergence = divergences.mean() * len(self.space)
        penalty_weight = self.caution / math.sqrt(max(self.signals, 1))
        return penalty_weight * divergence, {"divergence": divergence.detach()}

    def _filter_noise(self, noise: FloatArray) -> FloatArray:
        if self.persistence and self._noise.shape == noise.shape:
            correlation = math.exp(-self.period / self.persistence)
            noise = correlation * self._noise + math.sqrt(1 - correlation**2) * noise
        self._noise = noise
        return noise
