"""The interface of every policy."""

import abc

import numpy as np

from apple.parameters import ParameterSpace
from apple.robots.robot import Robot
from apple.runtime.checks import FloatArray
from apple.runtime.encoder import StateEncoder


class ParameterPolicy(abc.ABC):
    """Selects planner parameters from the robot's state.

    For a custom policy, set ``space`` and implement :meth:`select`.
    """

    space: ParameterSpace
    encoder: StateEncoder = StateEncoder()
    """The encoder that computes its input states."""
    period: float = 1.0
    """Seconds between its decisions."""
    robot: Robot | None = None
    """The robot that it is intended for, if known. Evaluating it on another gives a warning."""
    controller: str | None = None
    """The :attr:`PlannerAdapter.controller_name` that it was trained under, if known."""

    @abc.abstractmethod
    def select(self, states: FloatArray, rng: np.random.Generator | None = None) -> FloatArray:
        """Return one parameter set per state.

        Args:
            states: Shape ``(batch, features)``. Row ``i`` is the same robot from call to call.
            rng: The random generator for exploration. Without it, selection is greedy.

        Returns:
            Parameters in the planner's own units, shape ``(batch, parameters)``.
        """

    def reset(self, robot: int, seed: int) -> None:  # noqa: B027
        """Start a new episode for the robot in row ``robot``. A stateful policy overrides this."""
