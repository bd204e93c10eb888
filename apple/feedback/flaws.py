"""Models of human rating errors. A simulated rater applies any number of them in sequence."""

import collections
from typing import Any

import attrs
import numpy as np

from apple.feedback.credit import Credit
from apple.fields import define_number
from apple.runtime.checks import FloatArray

Rng = np.random.Generator


class Flaw:
    """Distorts the quality before discretization, or the ratings after it.

    All arrays have shape ``(robot_count,)``.
    """

    def perceive(self, quality: FloatArray, period: float, rng: Rng) -> FloatArray:
        """Return the distorted ``quality``: 0 is the scale's lower bound and 1 its upper bound."""
        return quality

    def report(self, ratings: FloatArray, levels: int | None, rng: Rng) -> FloatArray:
        """Return the distorted ``ratings``; NaN marks a missing rating."""
        return ratings


@attrs.frozen
class Noise(Flaw):
    """Adds zero-mean Gaussian noise to the quality."""

    deviation: float = define_number(0.1)
    """The standard deviation, as a fraction of the scale."""

    def perceive(self, quality: FloatArray, period: float, rng: Rng) -> FloatArray:
        """Return ``quality`` plus noise."""
        return quality + rng.normal(0, self.deviation, len(quality))


@attrs.define
class Leniency(Flaw):
    """Adds a bias to the quality, which may drift linearly over time."""

    shift: float = define_number(0.2, -1.0, 1.0)
    """The initial bias, as a fraction of the scale; a negative value lowers the ratings."""
    drift: float = define_number(0.0, -np.inf)
    """The change of ``shift`` per hour of rating."""
    _elapsed_seconds: float = attrs.field(default=0.0, init=False, eq=False, repr=False)

    def perceive(self, quality: FloatArray, period: float, rng: Rng) -> FloatArray:
        """Return ``quality`` plus the current bias."""
        self._elapsed_seconds += period
        return quality + self.shift + self.drift * self._elapsed_seconds / 3600


@attrs.define
class Delay(Flaw):
    """Delays the quality by a random, lognormal reaction time."""

    median: float = define_number(1.0, 0.0, 30.0)
    """The median delay in seconds."""
    sigma: float = define_number(0.62, 0.01, 2.0)
    _lag_probabilities: Any = attrs.field(default=None, init=False, eq=False, repr=False)
    _quality_history: Any = attrs.field(default=None, init=False, eq=False, repr=False)

    def perceive(self, quality: FloatArray, period: float, rng: Rng) -> FloatArray:
        """Return the quality of an earlier period."""
        if self._quality_history is None:
            self._lag_probabilities = Credit(self.median, self.sigma).weights(period)
            self._quality_history = collections.deque(
                [quality] * len(self._lag_probabilities), len(self._lag_probabilities)
            )
        self._quality_history.appendleft(quality)
        lags = rng.choice(len(self._lag_probabilities), len(quality), p=self._lag_probabilities)
        return np.array(self._quality_history)[lags, np.arange(len(quality))]


@attrs.frozen
class Mistakes(Flaw):
    """With probability ``rate``, reports another level, or a uniform value if continuous."""

    rate: float = define_number(0.1, 0.0, 1.0)

    def report(self, ratings: FloatArray, levels: int | None, rng: Rng) -> FloatArray:
        """Return ``ratings`` with a random subset replaced."""
        if levels is None:
            wrong_ratings = rng.random(len(ratings))
        else:
            level_indices = np.rint(ratings * (levels - 1))
            wrong_ratings = (
                (level_indices + rng.integers(1, levels, len(ratings))) % levels / (levels - 1)
            )
        return np.where(
            (rng.random(len(ratings)) < self.rate) & ~np.isnan(ratings), wrong_ratings, ratings
        )


@attrs.frozen
class Lapses(Flaw):
    """Omits a rating with probability ``rate``."""

    rate: float = define_number(0.1, 0.0, 0.99)

    def report(self, ratings: FloatArray, levels: int | None, rng: Rng) -> FloatArray:
        """Return ``ratings`` with a random subset set to NaN."""
        return np.where(rng.random(len(ratings)) < self.rate, np.nan, ratings)


@attrs.frozen
class OnlyComplains(Flaw):
    """Gives only negative feedback. A missing rating, also from :class:`Lapses`, becomes 1."""

    below: float = define_number(0.5, 0.0, 1.0)
    """A rating below this threshold is reported as 0."""

    def report(self, ratings: FloatArray, levels: int | None, rng: Rng) -> FloatArray:
        """Return 0 where ``ratings`` is less than ``below``, and 1 elsewhere."""
        return np.where(ratings < self.below, 0.0, 1.0)
