"""Discretization of a criterion's score into a rating."""

from typing import Any

import attrs
import numpy as np

from apple.fields import define_field, define_number
from apple.runtime.checks import FloatArray, InputError, check_array, check_integer


def check_levels(name: str, levels: Any) -> int | None:
    """Return a number of rating levels, or ``None`` for continuous ratings."""
    return (
        None
        if levels is None
        else check_integer(f"{name} (or None for continuous)", levels, 2, 1000)
    )


@attrs.frozen
class FeedbackDiscretizer:
    """Divides the range ``low`` to ``high`` into equal levels, or leaves it continuous.

    A rating is always between 0 (worst) and 1 (best): three levels are 0, 0.5 and 1. The default
    range is the planner's speed range in m/s, from maximum reverse to maximum forward speed.
    """

    levels: int | None = define_field(check_levels, 3)
    """The number of levels; ``None`` gives continuous ratings."""
    low: float = define_number(-0.5, -np.inf)
    high: float = define_number(2.0, -np.inf)

    def __attrs_post_init__(self) -> None:
        if self.low >= self.high:
            raise InputError(
                f"FeedbackDiscretizer.low ({self.low:g}) must be below "
                f"FeedbackDiscretizer.high ({self.high:g})."
            )

    def __call__(self, values: Any) -> FloatArray:
        """Return the rating of a scalar, or of each of ``values`` with shape ``(n,)``.

        The result has the shape of ``values``. A value outside the range is clipped to it.
        """
        return self.cut(self.scale(values))

    def scale(self, values: Any) -> FloatArray:
        """Return ``values`` normalized so that ``low`` maps to 0 and ``high`` to 1."""
        shape = (None,) if np.iterable(values) else ()
        return (check_array("The values to rate", values, shape) - self.low) / (
            self.high - self.low
        )

    def cut(self, shares: FloatArray) -> FloatArray:
        """Return the rating of each normalized value in ``shares``."""
        if self.levels is None:
            return shares.clip(0, 1)
        return np.floor(shares * self.levels).clip(0, self.levels - 1) / (self.levels - 1)
