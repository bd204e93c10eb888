"""APPLR: adaptive planner parameter learning from reinforcement (Xu et al., 2021)."""

from collections.abc import Callable

import numpy as np
import torch

from apple.envs.vector import JackalVectorEnv
from apple.fields import check_factory, check_instance
from apple.methods.off_policy import OffPolicyLearner
from apple.methods.replay_buffer import ReplayBuffer
from apple.policies.td3 import TD3Policy
from apple.policies.trained import TrainedPolicy
from apple.records import Outcome
from apple.runtime.checks import FloatArray, IntArray, check_integer, check_number


class ApplrLearner(OffPolicyLearner):
    """TD3 with n-step returns, on progress towards the goal plus 20 for reaching it.

    A signal is one decision of one robot.

    Args:
        env: The training environment.
        policy: Builds the policy from ``features``, ``space`` and ``device``.
        discount: The discount factor per decision.
        steps: The number of rewards in a return before it bootstraps from the critics.
        batch_size: Decisions per gradient step.
        updates_per_signal: Gradient steps per decision.
        warm_up: The number of uniformly random decisions before learning starts.
        capacity: The size of the replay buffer, in decisions.
        seed: Seeds the episodes, the weights and the exploration.
        device: The torch device.
    """

    def __init__(
        self,
        env: JackalVectorEnv,
        policy: Callable[..., TD3Policy] = TD3Policy,
        discount: float = 0.95,
        steps: int = 4,
        batch_size: int = 128,
        updates_per_signal: float = 0.25,
        warm_up: int = 2000,
        capacity: int = 1_000_000,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(env, batch_size, updates_per_signal, capacity, seed, device)
        env = self.env
        self.discount = check_number("ApplrLearner.discount", discount, 0, 1)
        self.steps = check_integer("ApplrLearner.steps", steps, 1, 1000)
        self.warm_up = check_integer("ApplrLearner.warm_up", warm_up)
        created_policy = check_factory("ApplrLearner.policy", policy)(
            features=env.features, space=env.space, device=device
        )
        self.policy: TD3Policy = check_instance("ApplrLearner.policy", created_policy, TD3Policy)
        self._register_policy(self.policy)

    def advance(self, budget: int) -> None:
        """Drive for one period while running the pending updates."""
        env = self.env
        is_learning = self.signals >= self.warm_up
        self.policy.progress = self.signals / budget
        step = self._drive_period(
            self.policy.select(env.states, self.rng)
            if is_learning
            else env.space.sample(self.rng, env.num_envs)
        )
        is_valid = env.fleet.valid()
        self.buffer.add(step, np.where(is_valid, step.reward, np.nan))
        signal_count = min(int(is_valid.sum()), budget - self.signals)
        self.signals += signal_count
        self._pending_updates += is_learning * signal_count * self.updates_per_signal
        self.note(reward=step.reward.mean())

    def update(self) -> None:
        """Take one gradient step on a batch from the replay buffer."""
        buffer = self.buffer
        indices = buffer.sample(self.rng, self.batch_size)
        rows, returns, next_state_rows, discounts = compute_n_step_returns(
            buffer, indices, self.steps, self.discount
        )
        if len(rows):
            batch = (
                buffer.states[rows],
                buffer.normalized_actions[rows],
                returns,
                buffer.states[next_state_rows],
                discounts,
            )
            tensors = (torch.from_numpy(x).to(self.device, torch.float32) for x in batch)
            self.note(**self.policy.learn(*tensors))

    def freeze(self) -> TrainedPolicy:
        """Return the actor."""
        return self.policy.freeze()


def compute_n_step_returns(
    buffer: ReplayBuffer, indices: IntArray, steps: int, discount: float
) -> tuple[IntArray, FloatArray, IntArray, FloatArray]:
    """Return the decisions' rows, n-step returns, bootstrap rows and bootstrap discounts.

    Success and collision are terminal, with a discount of zero. A timeout truncates the return, as
    does a period outside the policy's control, whose reward is NaN: it then bootstraps from the
    last known state. A decision without a known next state is omitted.
    """
    rows, in_same_episode = buffer.get_subsequent_rows(indices, steps + 1)
    has_reward = ~np.isnan(buffer.values[rows])
    in_same_episode[:, 1:] &= np.logical_and.accumulate(has_reward[:, :-1], axis=1)
    last_offsets = in_same_episode.sum(axis=1) - 1
    batch_indices = np.arange(len(rows))
    outcomes = buffer.outcomes[rows[batch_indices, last_offsets]]
    is_terminal = (outcomes == Outcome.SUCCEEDED) | (outcomes == Outcome.COLLIDED)
    is_terminal &= (last_offsets < steps) & has_reward[batch_indices, last_offsets]
    in_return = np.arange(steps + 1) < (last_offsets + is_terminal)[:, None]
    returns = np.where(in_return, buffer.values[rows], 0) @ discount ** np.arange(steps + 1)
    is_usable = in_return[:, 0]
    return (
        rows[is_usable, 0],
        returns[is_usable],
        rows[batch_indices, last_offsets][is_usable],
        (discount**last_offsets * ~is_terminal)[is_usable],
    )
