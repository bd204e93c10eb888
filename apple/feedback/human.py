"""A rater that reads a person's input from the rating log."""

import numpy as np

from apple.envs.step import Step
from apple.feedback.levels import check_levels
from apple.feedback.log import SILENCE_EXPRESSIONS, RatingLog
from apple.runtime.checks import FloatArray, InputError, check_choice, check_number


class HumanRater:
    """Reports a person's rating of each period, read from the rating log.

    Args:
        levels: The number of rating buttons; ``None`` selects a slider.
        silence: The rating of a watched period without a press: ``"good"``, ``"nothing"``, or the
            ``"same"`` as the last press. Defaults to the log's setting.
    """

    def __init__(self, levels: int | None = 2, silence: str | None = None) -> None:
        self.levels = check_levels("HumanRater.levels", levels)
        self.silence = (
            silence if silence is None else check_choice("silence", silence, SILENCE_EXPRESSIONS)
        )
        self.log: RatingLog | None = None
        """The log that stores the presses. A session sets it."""

    def check(self, value: object) -> float:
        """Return ``value`` as a rating in [0, 1]; raise unless it equals one of the levels."""
        rating = check_number("A rating", value, 0, 1)
        if self.levels is None:
            return rating
        level = rating * (self.levels - 1)
        if abs(level - round(level)) > 1e-6:
            raise InputError(f"{rating:g} is not one of the {self.levels} levels from 0 to 1.")
        return round(level) / (self.levels - 1)

    def rate(self, step: Step, rng: np.random.Generator) -> FloatArray:
        """Return the rating of the period that has just ended."""
        if self.log is None:
            raise InputError("HumanRater.log is not set. Use `apple teach`, or add --from-log.")
        return self.log.ratings(len(self.log) - 1, self.silence)
