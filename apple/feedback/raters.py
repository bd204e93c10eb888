"""The rater protocol and the simulated rater."""

from typing import Protocol, runtime_checkable

import attrs
import numpy as np

from apple.envs.step import Step
from apple.feedback.criteria import Criterion, Speed, check_criterion
from apple.feedback.flaws import Flaw
from apple.feedback.levels import FeedbackDiscretizer
from apple.fields import check_instance, define_field, define_instance
from apple.runtime.checks import FloatArray, InputError


@runtime_checkable
class Rater(Protocol):
    """Rates the robots' driving. Any object with these two members implements the protocol."""

    @property
    def levels(self) -> int | None:
        """The number of rating levels, or ``None`` if ratings are continuous."""

    def rate(self, step: Step, rng: np.random.Generator) -> FloatArray:
        """Return a rating from 0 (worst) to 1 (best) for each robot, or NaN for none."""


def _check_flaws(name: str, flaws: object) -> tuple[Flaw, ...]:
    if not isinstance(flaws, list | tuple):
        raise InputError(f"{name} must be a list, as in [@Delay(), @Mistakes()], not {flaws!r}.")
    return tuple(check_instance(f"Each of {name}", flaw, Flaw) for flaw in flaws)


@attrs.frozen
class SimulatedRater:
    """Scores each step with a criterion and discretizes the score into a rating.

    The default is the paper's noise-free rater.

    Args:
        discretizer: The rating scale. Its ``low`` and ``high`` are in the criterion's units.
        criterion: A callable from a :class:`~apple.Step` to one score per robot, where higher is
            better. Defaults to :class:`~apple.Speed`.
        flaws: :class:`~apple.Flaw` instances that model human error, applied in order.
    """

    discretizer: FeedbackDiscretizer = define_instance(FeedbackDiscretizer)
    criterion: Criterion = define_field(check_criterion, attrs.Factory(Speed))
    flaws: tuple[Flaw, ...] = define_field(_check_flaws, ())

    @property
    def levels(self) -> int | None:
        """The number of rating levels, or ``None`` if ratings are continuous."""
        return self.discretizer.levels

    def rate(self, step: Step, rng: np.random.Generator) -> FloatArray:
        """Return each robot's rating."""
        quality = self.discretizer.scale(self.criterion(step))
        for flaw in self.flaws:
            quality = flaw.perceive(quality, step.period, rng)
        ratings = self.discretizer.cut(quality)
        for flaw in self.flaws:
            ratings = flaw.report(ratings, self.levels, rng)
        return ratings
