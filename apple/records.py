"""Results of episodes, as plain values. Nothing here imports Numba."""

import enum
import math
from typing import NamedTuple

TURN_WEIGHT = 0.5
"""In roughness, the speed change in m/s that equals a turn rate change of 1 rad/s."""


class Outcome(enum.IntEnum):
    """The state of an episode."""

    RUNNING = 0
    SUCCEEDED = 1
    COLLIDED = 2
    TIMEOUT = 3


class GoalStatus(enum.Enum):
    """A navigation stack's own view of its goal, which may differ from the episode's outcome."""

    ACTIVE = enum.auto()
    REACHED = enum.auto()
    ABORTED = enum.auto()


class EpisodeMetrics(NamedTuple):
    """The totals of one episode so far."""

    duration: float
    """Simulated seconds, including those before the episode's clock started."""
    distance: float
    """Metres driven, by odometry."""
    mean_clearance: float
    """Metres to the nearest obstacle, weighted by speed; the current value before any motion."""
    roughness: float
    """Mean absolute acceleration in m/s^2, with the angular part weighted by ``TURN_WEIGHT``."""
    failed_cycle_count: int
    """Control cycles in which the controller found no valid command."""
    recovery_count: int


class Episode(NamedTuple):
    """The result of one evaluated episode: a row of ``episodes.csv``."""

    policy: str
    world: str
    run: int
    outcome: str
    """``succeeded``, ``collided`` or ``timeout``."""
    time: float
    """Seconds on the episode's clock at its end."""
    score: float
    clearance: float = math.nan
    """Mean metres from the body to the nearest obstacle along the path, each sample at most 1."""
    roughness: float = math.nan
    """Mean absolute acceleration in m/s^2, with the angular part weighted by ``TURN_WEIGHT``."""
