"""The record of one decision period."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from apple.envs.fleet import Status
from apple.records import Outcome
from apple.runtime.checks import BoolArray, FloatArray

SUCCESS_REWARD = 20.0


@attrs.frozen(kw_only=True, eq=False)
class Step:
    """One decision period of every robot. Each array has a row per robot.

    Args:
        states: The states from which the parameters were selected.
        parameters: The parameters that the planner applied, in its own units.
        next_states: The states at the end of the period, before any reset.
        velocity: Speed (m/s) and turn rate (rad/s) at the end of the period.
        bearing: The plan's direction in the robot's frame at the end of the period, in radians.
        progress: The decrease in the distance to the goal, in metres.
        status: The :class:`Status` at the end of the period.
        period: The duration in seconds.
        pace: The ratio of the robot's speeds to the Jackal's. Divide a speed by it to compare
            it with a threshold chosen for the Jackal.
        fleet_info: The result of :meth:`Fleet.get_info` at the end of the period.
    """

    states: FloatArray
    parameters: FloatArray
    next_states: FloatArray
    velocity: FloatArray
    bearing: FloatArray
    progress: FloatArray
    status: Status
    period: float = 1.0
    pace: float = 1.0
    fleet_info: Mapping[str, Any] = attrs.Factory(dict)

    @property
    def done(self) -> BoolArray:
        """Whether the episode ended in this period."""
        return self.status.outcome != Outcome.RUNNING

    @property
    def truncated(self) -> BoolArray:
        """Whether the episode ended with a timeout."""
        return self.status.outcome == Outcome.TIMEOUT

    @property
    def reward(self) -> FloatArray:
        """APPLR's reward, which is progress plus 20 on success. APPLE does not use it."""
        has_succeeded = self.status.outcome == Outcome.SUCCEEDED
        return self.progress / self.pace + SUCCESS_REWARD * has_succeeded

    @property
    def info(self) -> dict[str, Any]:
        """Gymnasium's info, with the status, ``velocity``, ``parameters`` and ``fleet_info``."""
        info = build_info(self.status, self.velocity, self.fleet_info)
        return info | {"parameters": np.array(self.parameters)}


def build_info(
    status: Status, velocity: FloatArray, fleet_info: Mapping[str, Any]
) -> dict[str, Any]:
    """Return copies of the ``info`` entries that both ``reset`` and ``step`` provide."""
    info = {**status._asdict(), "velocity": velocity, **fleet_info}
    return {key: np.array(values) for key, values in info.items()}
