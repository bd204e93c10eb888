"""Criteria of a simulated rater. A criterion maps a step to one score per robot; higher is better.

Speeds are on the Jackal's scale: those of a robot read from files are divided by ``Step.pace``.
"""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from apple.envs.step import Step
from apple.fields import check_factory, check_instance, define_array, define_field, define_number
from apple.records import TURN_WEIGHT
from apple.runtime.checks import FloatArray, InputError

Criterion = Callable[[Step], FloatArray]


def check_criterion(name: str, value: object) -> Criterion:
    """Return ``value`` if it is a callable instance; raise ``InputError`` otherwise."""
    return check_factory(name, check_instance(name, value, Callable, "callable"))


@attrs.frozen
class Speed:
    """The paper's criterion: velocity along the local path at the end of the period, in m/s."""

    def __call__(self, step: Step) -> FloatArray:
        """Return the score of each robot, shape ``(robot_count,)``."""
        return step.velocity[:, 0] * np.cos(step.bearing) / step.pace


@attrs.frozen
class Clearance:
    """The distance from the body to the nearest obstacle, at most 1 m; 0 when stalled."""

    slowest: float = define_number(0.1)
    """The speed along the path, in m/s, at or below which the robot counts as stalled."""

    def __call__(self, step: Step) -> FloatArray:
        """Return the score of each robot, shape ``(robot_count,)``."""
        return step.status.clearance * (Speed()(step) > self.slowest)


@attrs.define
class Smoothness:
    """One minus the velocity change since the previous step, in m/s; 0 if the robot is stalled."""

    turn_weight: float = define_number(TURN_WEIGHT)
    """The linear speed change, in m/s, equivalent to a turn rate change of 1 rad/s."""
    slowest: float = define_number(0.1)
    """The speed along the path, in m/s, at or below which the robot counts as stalled."""
    _previous_velocity: FloatArray | float = attrs.field(
        default=0.0, init=False, eq=False, repr=False
    )

    def __call__(self, step: Step) -> FloatArray:
        """Return the score of each robot, shape ``(robot_count,)``."""
        velocity_change = abs(step.velocity - self._previous_velocity) @ np.array(
            [1 / step.pace, self.turn_weight]
        )
        self._previous_velocity = step.velocity * ~step.done[:, None]
        return (1 - velocity_change) * (Speed()(step) > self.slowest)


def _check_criteria(name: str, value: object) -> tuple[Criterion, ...]:
    if not isinstance(value, Sequence):
        raise InputError(f"{name} must be a list, as in [@Speed(), @Clearance()], not {value!r}.")
    return tuple(check_criterion(name, criterion) for criterion in value)


@attrs.frozen(eq=False)
class Mixture:
    """A weighted sum of ``criteria``. The ``weights`` also convert them to a common unit."""

    criteria: tuple[Criterion, ...] = define_field(_check_criteria)
    weights: FloatArray = define_array(None)

    def __attrs_post_init__(self) -> None:
        if len(self.weights) != len(self.criteria) or not self.criteria:
            raise InputError(
                "Mixture needs at least one criterion and one weight per criterion, got "
                f"{len(self.criteria)} criteria and {len(self.weights)} weights."
            )

    def __call__(self, step: Step) -> FloatArray:
        """Return the score of each robot, shape ``(robot_count,)``."""
        return self.weights @ np.array([criterion(step) for criterion in self.criteria])
