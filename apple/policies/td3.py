"""APPLR's policy."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from apple.parameters import ParameterSpace
from apple.policies.learning import TorchPolicy
from apple.predictors.networks import (
    Arrays,
    apply_gradient_step,
    check_widths,
    create_adam,
    create_mlp,
    export_linear_layers,
    to_numpy,
)
from apple.predictors.value import TwinCritic
from apple.runtime.checks import FloatArray, check_array, check_integer, check_number


class TD3Policy(TorchPolicy):
    """A deterministic actor, with the twin critics and target networks that train it.

    The defaults are those of APPLR's released code. Noise is in normalized parameters.

    Args:
        features: The length of a state.
        space: The parameters to set.
        hidden: The widths of the hidden layers, of the actor and of each critic.
        actor_learning_rate: The actor's Adam learning rate.
        critic_learning_rate: The critics' Adam learning rate.
        tau: The Polyak averaging coefficient of the target networks, per actor update.
        target_noise: The standard deviation of the noise on the target actor's action.
        target_noise_limit: The magnitude at which that noise is clipped.
        actor_delay: The number of critic updates per actor update.
        saturation_penalty: Not in APPLR: the weight of the actor's mean squared output before its
            tanh. It keeps actions away from the bounds, where the gradient vanishes.
        first_noise: The standard deviation of exploration at the start of training.
        last_noise: That standard deviation at the end of training. The schedule is linear.
        device: The torch device.
    """

    updates: Tensor

    def __init__(
        self,
        features: int,
        space: ParameterSpace,
        hidden: Sequence[int] = (512, 512),
        actor_learning_rate: float = 1e-5,
        critic_learning_rate: float = 2e-5,
        tau: float = 0.005,
        target_noise: float = 0.2,
        target_noise_limit: float = 0.5,
        actor_delay: int = 2,
        saturation_penalty: float = 0.0,
        first_noise: float = 0.2,
        last_noise: float = 0.05,
        device: str = "cpu",
    ) -> None:
        super().__init__(features, space)
        self.device = device
        self.tau = check_number("TD3Policy.tau", tau, 1e-9, 1)
        self.target_noise = check_number("TD3Policy.target_noise", target_noise, 0)
        self.target_noise_limit = check_number(
            "TD3Policy.target_noise_limit", target_noise_limit, 0
        )
        self.actor_delay = check_integer("TD3Policy.actor_delay", actor_delay, 1)
        self.saturation_penalty = check_number(
            "TD3Policy.saturation_penalty", saturation_penalty, 0
        )
        self.first_noise = check_number("TD3Policy.first_noise", first_noise, 0)
        self.last_noise = check_number("TD3Policy.last_noise", last_noise, 0)
        self.progress = 0.0
        """The completed fraction of training, from 0 to 1."""
        widths = check_widths("TD3Policy.hidden", hidden)
        self.actor = create_mlp([features, *widths, len(space)]).to(device)
        self.critic = TwinCritic(features + len(space), widths).to(device)
        self.target_actor = copy.deepcopy(self.actor).requires_grad_(False)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.actor_optimizer = create_adam(
            self.actor.parameters(), "TD3Policy.actor_learning_rate", actor_learning_rate
        )
        self.critic_optimizer = create_adam(
            self.critic.parameters(), "TD3Policy.critic_learning_rate", critic_learning_rate
        )
        self.register_buffer("updates", torch.tensor(0))
        self._online_weights: list[Tensor] = [*self.actor.parameters(), *self.critic.parameters()]
        self._target_weights: list[Tensor] = [
            *self.target_actor.parameters(),
            *self.target_critic.parameters(),
        ]

    @torch.no_grad()
    def select(self, states: FloatArray, rng: np.random.Generator | None = None) -> FloatArray:
        """Return the actor's parameters for each state, with noise if ``rng`` is given."""
        states = check_array("States", states, (None, self.features))
        unsquashed = self.actor(torch.tensor(states, dtype=torch.float32, device=self.device))
        actions = to_numpy(unsquashed.tanh())
        if rng is not None:
            noise_std = self.first_noise + self.progress * (self.last_noise - self.first_noise)
            actions = actions + rng.normal(0, noise_std, actions.shape)
        return self.space.from_unit(actions)

    def learn(
        self, states: Tensor, unit: Tensor, returns: Tensor, later: Tensor, discounts: Tensor
    ) -> dict[str, Tensor]:
        """Update the critics, and the actor on each ``actor_delay``-th call.

        The critics' target is ``returns + discounts * value(later)``. ``unit`` is the normalized
        actions and ``later`` is the next states.
        """
        with torch.no_grad():
            noise = torch.randn_like(unit).mul_(self.target_noise)
            noise.clamp_(-self.target_noise_limit, self.target_noise_limit)
            next_actions = self.target_actor(later).tanh_().add_(noise).clamp_(-1, 1)
            targets = torch.addcmul(
                returns, discounts, self.target_critic(later, next_actions).amin(0)
            )
        loss = nn.functional.mse_loss(self.critic(states, unit), targets.expand(2, -1))
        apply_gradient_step(self.critic_optimizer, loss)
        metrics = {"critic_loss": loss.detach()}
        if int(self.updates.add_(1)) % self.actor_delay == 0:
            unsquashed = self.actor(states)
            value = self.critic(states, unsquashed.tanh(), use_both=False).mean()
            apply_gradient_step(
                self.actor_optimizer, self.saturation_penalty * unsquashed.square().mean() - value
            )
            metrics["value"] = value.detach()
            with torch.no_grad():
                torch._foreach_lerp_(self._target_weights, self._online_weights, self.tau)
        return metrics

    def _export_network(self) -> tuple[str, Arrays]:
        bounds = {"low": self.space.low, "high": self.space.high}
        return "squashed", export_linear_layers(self.actor) | bounds
