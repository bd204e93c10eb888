"""Baseline policies that do not learn."""

from collections.abc import Mapping

import numpy as np

from apple.parameters import ParameterSpace, check_parameter_set
from apple.policies.base import ParameterPolicy
from apple.runtime.checks import FloatArray


class FixedPolicy(ParameterPolicy):
    """Constant parameters. Without ``values``, it is ``default``: the robot's configuration."""

    def __init__(self, values: Mapping[str, float] | None = None) -> None:
        values = check_parameter_set("values", {} if values is None else values)
        self.space = ParameterSpace({name: (value, value) for name, value in values.items()})

    def select(self, states: FloatArray, rng: np.random.Generator | None = None) -> FloatArray:
        """Return the values for each state."""
        return np.tile(self.space.low, (len(states), 1))


class RandomPolicy(ParameterPolicy):
    """Uniformly random parameters at every decision. Variation alone can end a stall."""

    def __init__(self, space: ParameterSpace | None = None, period: float = 1.0) -> None:
        self.space = ParameterSpace() if space is None else space
        self.period = period
        self._generators: dict[int, np.random.Generator] = {}

    def reset(self, robot: int, seed: int) -> None:
        """Seed the generator of row ``robot``, so that its episode is independent of the batch."""
        self._generators[robot] = np.random.default_rng(seed)

    def select(self, states: FloatArray, rng: np.random.Generator | None = None) -> FloatArray:
        """Return a random set for each state."""
        for robot_index in set(range(len(states))) - self._generators.keys():
            self.reset(robot_index, robot_index)
        normalized_parameters = [
            (rng or self._generators[index]).uniform(-1, 1, len(self.space))
            for index in range(len(states))
        ]
        return self.space.from_unit(
            np.reshape(normalized_parameters, (len(states), len(self.space)))
        )
