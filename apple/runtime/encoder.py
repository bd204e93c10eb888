"""The state encoder for both simulated and physical robots.

Exported policies run this file on Python 3.8 with NumPy alone, so it cannot use attrs.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from .checks import (
    FloatArray,
    InputError,
    check_array,
    check_flag,
    check_integer,
    check_number,
)


class Readings(NamedTuple):
    """The sensor data of a batch of robots, in metres, seconds and radians, in each one's frame.

    Args:
        ranges: Shape ``(robots, beams)``. Infinity or NaN for a beam without a return.
        angles: The direction of each beam, ascending, shape ``(beams,)``.
        plan: The global plan from its point nearest to the robot, shape ``(robots, points, 2)``.
        velocity: Speed and turn rate, shape ``(robots, 2)``.
    """

    ranges: FloatArray
    angles: FloatArray
    plan: FloatArray
    velocity: FloatArray


@dataclasses.dataclass(frozen=True)
class StateEncoder:
    """Converts readings to a state. The default is the paper's: 720 ranges and one angle.

    A state is the ranges, each ``min(r, max_range) / max_range - 0.5``; the plan's bearing in
    radians; then, optionally, the velocity and the current parameters.

    Args:
        beams: Directions across ``field_of_view``. Any other lidar is resampled to them.
        field_of_view: Radians, centred straight ahead.
        pool: Keep the shortest range of each group of this many beams.
        max_range: Metres.
        lookahead: Metres of the plan that give its bearing.
        velocity: Whether to add the speed and turn rate.
        parameters: Whether to add the current parameters, as unit values.
    """

    beams: int = 720
    field_of_view: float = 4.71238
    pool: int = 1
    max_range: float = 5.0
    lookahead: float = 0.3
    velocity: bool = False
    parameters: bool = False

    def __post_init__(self) -> None:
        validated_fields = {
            "beams": check_integer("StateEncoder.beams", self.beams, 2, 10_000),
            "pool": check_integer("StateEncoder.pool", self.pool, 1),
            "field_of_view": check_number(
                "StateEncoder.field_of_view", self.field_of_view, 0.01, 2 * math.pi
            ),
            "max_range": check_number("StateEncoder.max_range", self.max_range, 0.1),
            "lookahead": check_number("StateEncoder.lookahead", self.lookahead, 0.05, 10.0),
            "velocity": check_flag("StateEncoder.velocity", self.velocity),
            "parameters": check_flag("StateEncoder.parameters", self.parameters),
        }
        self.__dict__.update(validated_fields)
        if self.beams % self.pool:
            raise InputError(f"StateEncoder.pool ({self.pool}) must divide beams ({self.beams}).")

    @property
    def sectors(self) -> int:
        """The number of ranges in a state. The bearing comes next."""
        return self.beams // self.pool

    def bounds(self, parameters: int) -> FloatArray:
        """Return the largest magnitude of each feature, given the number of tuned parameters."""
        optional_bounds = [30.0, 30.0] * self.velocity + [1.0] * (parameters * self.parameters)
        return np.array([0.5] * self.sectors + [math.pi] + optional_bounds, np.float32)

    def encode(self, readings: Readings, unit: FloatArray | None = None) -> FloatArray:
        """Return float32 states, shape ``(robots, features)``.

        ``unit`` is the current parameters normalized to ``[-1, 1]``, required if ``parameters``.
        """
        ranges = np.asarray(readings.ranges, np.float32)
        if ranges.ndim != 2 or ranges.shape[1:] != np.shape(readings.angles) or ranges.shape[1] < 2:
            raise InputError(
                f"ranges must have shape (robots, {np.size(readings.angles)}), not {ranges.shape}."
            )
        robot_count = len(ranges)
        ranges = self._resample(
            np.fmin(ranges, self.max_range).clip(0), np.asarray(readings.angles)
        )
        parts = [ranges.reshape(robot_count, -1, self.pool).min(axis=2) / self.max_range - 0.5]
        parts.append(
            self.bearing(check_array("plan", readings.plan, (robot_count, None, 2)))[:, None]
        )
        if self.velocity:
            parts.append(check_array("velocity", readings.velocity, (robot_count, 2)))
        if self.parameters:
            parts.append(
                check_array("The current parameters", unit, (robot_count, None)).clip(-1, 1)
            )
        return np.concatenate([part.astype(np.float32) for part in parts], axis=1)

    def mirror(self, states: FloatArray) -> FloatArray:
        """Return the states of the same scenes with left and right swapped."""
        mirrored = np.concatenate(
            [states[:, self.sectors - 1 :: -1], states[:, self.sectors :]], axis=1
        )
        mirrored[:, [self.sectors, self.sectors + 2][: 1 + self.velocity]] *= -1
        return mirrored

    def bearing(self, plan: FloatArray) -> FloatArray:
        """Return the direction of the summed unit vectors to each plan's first points.

        Their origin is the plan's first point, which is the robot's position in a new plan, so
        the result does not depend on how often the robot replans. No plan gives zero.
        """
        offsets = plan[:, 1:] - plan[:, :1]
        segment_lengths = np.linalg.norm(np.diff(plan, axis=1), axis=2)
        is_within_lookahead = (
            np.cumsum(segment_lengths, axis=1) - segment_lengths < self.lookahead - 1e-4
        ) & (segment_lengths > 0)
        weights = is_within_lookahead / np.maximum(np.linalg.norm(offsets, axis=2), 1e-9)
        x, y = (offsets * weights[..., None]).sum(axis=1).T
        return np.arctan2(y + 0.0, x + 0.0)

    def _resample(self, ranges: FloatArray, angles: FloatArray) -> FloatArray:
        """Return the minimum range in each direction's bin, or ``max_range`` if none covers it."""
        angle_increment = self.field_of_view / (self.beams - 1)
        target_angles = np.arange(self.beams) * angle_increment - self.field_of_view / 2
        if len(angles) == self.beams and abs(angles - target_angles).max() < angle_increment / 2:
            return ranges
        nearest_beams = np.searchsorted((angles[1:] + angles[:-1]) / 2, target_angles)
        bin_edges = np.searchsorted(
            angles,
            np.append(target_angles, target_angles[-1] + angle_increment) - angle_increment / 2,
        )
        padded_ranges = np.pad(ranges, ((0, 0), (0, 1)), constant_values=self.max_range)
        min_ranges = np.minimum.reduceat(padded_ranges, bin_edges, axis=1)[:, :-1]
        is_covered = abs(angles[nearest_beams] - target_angles) <= max(
            angle_increment, float(np.median(np.diff(angles)))
        )
        return np.where(
            np.diff(bin_edges) > 0,
            min_ranges,
            np.where(is_covered, ranges[:, nearest_beams], self.max_range),
        )
