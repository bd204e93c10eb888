"""Regression targets of the feedback model. In the paper, a target is the decision's rating."""

import math

import attrs
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from apple.fields import define_number
from apple.methods.replay_buffer import ReplayBuffer
from apple.records import Outcome
from apple.runtime.checks import FloatArray, IntArray


@attrs.frozen
class Horizon:
    """Compensates for a myopic rater: a target is a discounted mean of the next ratings.

    Every period after the goal counts as rated 1.
    """

    seconds: float = define_number(2.0, 0.0, 60.0)
    """The time constant of the exponential discount. Zero is the paper's method."""
    collision: float = define_number(0.0, -100.0, 1.0)
    """The rating of every period from a collision on. Below 0 it needs the ``mse`` head."""

    def weights(self, period: float) -> FloatArray:
        """Return the weight of this period's rating, the next one's, and so on."""
        step_count = np.arange(1 + math.ceil(3 * self.seconds / period))
        return np.exp(-step_count * period / max(self.seconds, 1e-9))


class Targets:
    """Samples rated decisions from a replay buffer, and computes their targets.

    Args:
        buffer: Holds each rating at the period in which it was given.
        lag_probabilities: The probability that a rating is given 0, 1, ... periods after its
            decision.
        horizon: The lookahead of the targets; ``None`` disables it.
        period: Seconds per decision.
    """

    def __init__(
        self,
        buffer: ReplayBuffer,
        lag_probabilities: FloatArray,
        horizon: Horizon | None,
        period: float,
    ) -> None:
        self.buffer = buffer
        self._lag_probabilities = lag_probabilities
        self._horizon = horizon
        self._horizon_weights = horizon.weights(period) if horizon else np.ones(1)
        self.holds_final_rating = False
        """Whether the robot pauses for late ratings after each episode. The final rating then
        replaces all later ones, which belong to the next episode."""

    def sample_batch(self, rng: np.random.Generator, size: int) -> tuple[IntArray, FloatArray]:
        """Return at most ``size`` rows of the buffer, and their targets."""
        buffer = self.buffer
        indices = buffer.sample(rng, size)
        if len(self._lag_probabilities) > 1:
            indices = indices - buffer.robot_count * rng.choice(
                len(self._lag_probabilities), len(indices), p=self._lag_probabilities
            )
            indices = indices[indices >= buffer.oldest_index]
        targets = self.compute_targets(indices)
        is_rated = ~np.isnan(targets)
        return indices[is_rated] % buffer.capacity, targets[is_rated]

    def compute_targets(self, indices: IntArray) -> FloatArray:
        """Return the target of each decision in ``indices``; NaN if no rating applies to it."""
        buffer = self.buffer
        step_count = len(self._horizon_weights)
        window_length = step_count + len(self._lag_probabilities) - 1
        if window_length == 1 and self._horizon is None:
            return buffer.values[indices % buffer.capacity]
        rows, in_same_episode = buffer.get_subsequent_rows(indices, window_length)
        # A late rating may arrive after its episode has ended.
        is_available = (
            indices[:, None] + buffer.robot_count * np.arange(window_length) < buffer.count
        )
        source_rows = rows
        if self.holds_final_rating:
            final_rows = np.take_along_axis(
                rows, in_same_episode.sum(axis=1, keepdims=True) - 1, axis=1
            )
            is_available = in_same_episode | (buffer.outcomes[final_rows] != Outcome.RUNNING)
            source_rows = np.where(in_same_episode, rows, final_rows)
        has_rating = is_available & ~np.isnan(buffer.values[source_rows])
        weighted_sums, weight_sums = (
            sliding_window_view(x, len(self._lag_probabilities), axis=1)
            @ self._lag_probabilities
            * in_same_episode[:, :step_count]
            for x in (np.where(has_rating, buffer.values[source_rows], 0), has_rating)
        )
        if self._horizon is not None:
            outcomes = (buffer.outcomes[rows] * in_same_episode)[:, :step_count]
            has_collided = np.logical_or.accumulate(outcomes == Outcome.COLLIDED, axis=1)
            has_succeeded = (
                np.logical_or.accumulate(outcomes == Outcome.SUCCEEDED, axis=1)
                & ~in_same_episode[:, :step_count]
            )
            weighted_sums = np.where(
                has_collided, self._horizon.collision, np.where(has_succeeded, 1.0, weighted_sums)
            )
            weight_sums = np.where(has_collided | has_succeeded, 1.0, weight_sums)
        with np.errstate(invalid="ignore"):
            return (weighted_sums @ self._horizon_weights) / (weight_sums @ self._horizon_weights)
