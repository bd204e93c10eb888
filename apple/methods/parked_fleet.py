"""A stationary fleet, for learning from logs."""

from collections.abc import Sequence

import numpy as np

from apple.envs.fleet import Fleet, Status
from apple.parameters import ParameterSpace
from apple.planners.adapter import PlannerAdapter
from apple.runtime.checks import FloatArray, InputError
from apple.runtime.encoder import Readings


class _InMemoryAdapter(PlannerAdapter):
    def __init__(self, space: ParameterSpace, controller: str) -> None:
        super().__init__(space)
        self._values = space.low[None]
        self._controller = controller

    @property
    def controller_name(self) -> str:
        return self._controller

    def write(self, values: FloatArray) -> None:
        self._values = values

    def read(self) -> FloatArray:
        return self._values


class ParkedFleet(Fleet):
    """One robot that never drives, for learning from logs. ``space`` may be any planner's.

    ``controller`` names the controller that the logs were recorded under, if that is known.
    """

    def __init__(self, space: ParameterSpace, controller: str = "") -> None:
        self.planner = _InMemoryAdapter(space, controller)

    def reset(self, robots: Sequence[int], rng: np.random.Generator) -> None:
        """Do nothing."""

    def start(self, seconds: float) -> None:
        """Raise ``InputError``."""
        raise InputError("A ParkedFleet cannot drive. Train its learner through OfflineLearner.")

    def wait(self) -> None:
        """Return immediately."""

    def sense(self, lookahead: float) -> Readings:
        """Return a scan without obstacles, and an empty plan."""
        ranges = np.full((1, 2), np.inf)
        angles = np.array([-1.0, 1.0])
        return Readings(ranges, angles, np.zeros((1, 1, 2)), np.zeros((1, 2)))

    def status(self) -> Status:
        """Return the status of a new episode."""
        return create_status(0)


def create_status(outcome: int) -> Status:
    """Return one robot's status, with ``outcome`` and zero in every other field."""
    return Status(np.array([outcome]), *np.zeros((len(Status._fields) - 1, 1)))
