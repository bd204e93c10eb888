"""Continuous APPLE's policy."""

import abc
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from apple.policies.learning import FeedbackPolicy
from apple.predictors.feedback import FeedbackModel
from apple.predictors.networks import (
    Arrays,
    apply_gradient_step,
    check_widths,
    create_adam,
    create_mlp,
    export_linear_layers,
    to_numpy,
)
from apple.runtime.checks import FloatArray, check_number

_LOG_STD_BOUNDS = (-5.0, 1.0)


class GaussianPolicy(FeedbackPolicy):
    """A squashed Gaussian that maximises the predicted rating minus a subclass's penalty."""

    def __init__(self, model: FeedbackModel, hidden: Sequence[int], learning_rate: float) -> None:
        super().__init__(model)
        class_name = type(self).__name__
        widths = check_widths(f"{class_name}.hidden", hidden)
        self.actor = create_mlp([model.features, *widths, 2 * len(self.space)]).to(model.device)
        self.optimizer = create_adam(
            self.actor.parameters(), f"{class_name}.learning_rate", learning_rate
        )

    @torch.no_grad()
    def select(self, states: FloatArray, rng: np.random.Generator | None = None) -> FloatArray:
        """Return a sample for each state, or without ``rng`` the squashed mean."""
        mean, log_std = compute_gaussian(self.actor, self.model.as_states(states))
        if rng is not None:
            noise = self._filter_noise(rng.standard_normal(tuple(mean.shape)))
            mean = mean + log_std.exp() * self.model.as_tensor(noise)
        return self.space.from_unit(to_numpy(mean.tanh()))

    def learn(self, states: Tensor, unit: Tensor, ratings: Tensor) -> dict[str, Tensor]:
        """Train the model, then the policy against it."""
        embeddings = self.model.state_layer(states)
        model_loss = self.model.learn(embeddings, unit, ratings)
        mean, log_std = compute_gaussian(self.actor, states)
        unsquashed = torch.addcmul(mean, log_std.exp(), torch.randn_like(mean))
        penalty, metrics = self._compute_penalty(states, mean, log_std, unsquashed)
        # Reusing the embeddings from before the update avoids a second pass of the widest layer.
        predicted_rating = self.model.expected(embeddings.detach(), unsquashed.tanh()).mean()
        apply_gradient_step(self.optimizer, penalty - predicted_rating)
        return {"model_loss": model_loss, "predicted": predicted_rating.detach(), **metrics}

    @abc.abstractmethod
    def _compute_penalty(
        self, states: Tensor, mean: Tensor, log_std: Tensor, unsquashed: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the regularization loss and its metrics. ``unsquashed`` is a pre-tanh sample."""

    def _filter_noise(self, noise: FloatArray) -> FloatArray:
        return noise

    def _export_network(self) -> tuple[str, Arrays]:
        arrays = export_linear_layers(self.actor)
        last_layer_index = len(self.actor) // 2
        mean_layer = {
            key: arrays[key][..., : len(self.space)]
            for key in (f"weight{last_layer_index}", f"bias{last_layer_index}")
        }
        return "squashed", arrays | mean_layer | {"low": self.space.low, "high": self.space.high}


def compute_gaussian(actor: nn.Module, states: Tensor) -> tuple[Tensor, Tensor]:
    """Return an actor's mean and log standard deviation, before squashing."""
    mean, log_std = actor(states).chunk(2, dim=1)
    return mean, log_std.clamp(*_LOG_STD_BOUNDS)


class GaussianSACPolicy(GaussianPolicy):
    """A squashed Gaussian that maximises predicted rating plus entropy, weighted as in SAC.

    Args:
        model: The feedback predictor, which replaces SAC's critic.
        hidden: The widths of the hidden layers.
        learning_rate: The network's Adam learning rate.
        entropy: The target entropy per parameter, in nats, with parameters normalized to [-1, 1].
        first_alpha: The initial value of the entropy weight.
        alpha_learning_rate: The Adam learning rate of the weight's logarithm.
    """

    def __init__(
        self,
        model: FeedbackModel,
        hidden: Sequence[int] = (128, 128),
        learning_rate: float = 3e-4,
        entropy: float = -0.5,
        first_alpha: float = 0.05,
        alpha_learning_rate: float = 3e-3,
    ) -> None:
        super().__init__(model, hidden, learning_rate)
        self.target_entropy = len(self.space) * check_number(
            "GaussianSACPolicy.entropy", entropy, -10, math.log(2)
        )
        alpha = check_number("GaussianSACPolicy.first_alpha", first_alpha, 1e-9)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(alpha), device=model.device))
        alpha_rate = check_number(
            "GaussianSACPolicy.alpha_learning_rate", alpha_learning_rate, 0, 1
        )
        self.optimizer.add_param_group({"params": [self.log_alpha], "lr": alpha_rate})

    def _compute_penalty(
        self, states: Tensor, mean: Tensor, log_std: Tensor, unsquashed: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        # log(1 - tanh(x)^2) in a form that is stable for large x. The Gaussian noise's log
        # density is replaced by its analytic expectation.
        log_jacobian = 2 * (math.log(2) - unsquashed - nn.functional.softplus(-2 * unsquashed))
        entropy = ((log_std + log_jacobian).mean() + math.log(2 * math.pi * math.e) / 2) * len(
            self.space
        )
        alpha = self.log_alpha.detach().exp()
        alpha_loss = self.log_alpha * (entropy.detach() - self.target_entropy)
        return alpha_loss - alpha * entropy, {"entropy": entropy.detach(), "alpha": alpha}
