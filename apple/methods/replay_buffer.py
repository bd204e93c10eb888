"""The replay buffer of the off-policy learners."""

import numpy as np

from apple.envs.step import Step
from apple.envs.vector import JackalVectorEnv
from apple.records import Outcome
from apple.runtime.checks import BoolArray, FloatArray, IntArray, check_integer


class ReplayBuffer:
    """A ring buffer of the latest ``capacity`` decisions, each with a rating or a reward.

    Decisions are indexed in order of arrival, so a robot's next decision is ``robot_count`` indices
    later. Index ``i`` is stored in row ``i % capacity``.
    """

    def __init__(self, env: JackalVectorEnv, capacity: int) -> None:
        self.robot_count = env.num_envs
        self._space = env.space
        self.capacity = check_integer("The buffer's capacity", capacity, 2 * env.num_envs, 10**8)
        self.count = 0
        self.states = np.zeros((self.capacity, env.features), np.float16)
        self.normalized_actions = np.zeros((self.capacity, len(env.space)), np.float32)
        self.values = np.zeros(self.capacity, np.float32)
        """A rating or a reward; NaN while there is none. It may be set later."""
        self.outcomes = np.zeros(self.capacity, np.int8)

    @property
    def oldest_index(self) -> int:
        """The index of the oldest stored decision."""
        return max(self.count - self.capacity, 0)

    def add(self, step: Step, values: FloatArray) -> IntArray:
        """Store one decision per robot, and return their indices."""
        indices = self.count + np.arange(self.robot_count)
        rows = indices % self.capacity
        self.states[rows] = step.states
        self.normalized_actions[rows] = self._space.to_unit(step.parameters)
        self.values[rows] = values
        self.outcomes[rows] = step.status.outcome
        self.count += self.robot_count
        return indices

    def end_episodes(self) -> None:
        """Mark each robot's running episode as truncated at its latest decision."""
        rows = np.arange(max(self.count - self.robot_count, 0), self.count) % self.capacity
        self.outcomes[rows[self.outcomes[rows] == Outcome.RUNNING]] = Outcome.TIMEOUT

    def sample(self, rng: np.random.Generator, size: int) -> IntArray:
        """Sample ``size`` indices of decisions that have a value; none if there are none."""
        indices = rng.integers(self.oldest_index, max(self.count, 1), size if self.count else 0)
        if np.isnan(self.values[indices % self.capacity]).any():
            rated_indices = np.arange(self.oldest_index, self.count)
            rated_indices = rated_indices[~np.isnan(self.values[rated_indices % self.capacity])]
            return rng.choice(rated_indices, size if len(rated_indices) else 0)
        return indices

    def get_subsequent_rows(self, indices: IntArray, step_count: int) -> tuple[IntArray, BoolArray]:
        """Return the rows of each decision and its successors, shape ``(n, step_count)``.

        The second result masks those that exist and belong to the same episode.
        """
        subsequent_indices = indices[:, None] + self.robot_count * np.arange(step_count)
        rows = subsequent_indices % self.capacity
        in_same_episode = subsequent_indices < self.count
        in_same_episode[:, 1:] &= np.logical_and.accumulate(
            self.outcomes[rows[:, :-1]] == Outcome.RUNNING, axis=1
        )
        return rows, in_same_episode
