"""The adapter for the simulator's navigation stack."""

import numpy as np

from apple.parameters import ParameterSpace
from apple.planners.adapter import PlannerAdapter
from apple.robots.limits import get_safe_ranges
from apple.runtime.checks import FloatArray
from apple.sim.simulator import Simulator


class SimulatedPlanner(PlannerAdapter):
    """Sets any of :meth:`Robot.get_parameter_specs` on every robot of a simulator.

    A parameter that :attr:`~ParameterSpec.mirrors` one in the space follows it, unless the space
    has both. A robot that was read from files is held to its own limits, as it is when deployed.
    """

    def __init__(self, simulator: Simulator, space: ParameterSpace) -> None:
        super().__init__(space, simulator.count)
        self.simulator = simulator
        for name, (low, high) in space.bounds.items():
            simulator.check_range(name, low, high)
        mirrored = {
            spec.name: space.names.index(spec.mirrors)
            for spec in simulator.robot.get_parameter_specs().values()
            if spec.mirrors in space.names and spec.name not in space.names
        }
        self._mirrored_columns = list(mirrored.values())
        self._names = (*space.names, *mirrored)
        safe_ranges = get_safe_ranges(simulator.robot)
        bounds = [safe_ranges.get(name, (-np.inf, np.inf)) for name in self._names]
        self._lower_bounds, self._upper_bounds = np.reshape(bounds, (-1, 2)).T

    @property
    def controller_name(self) -> str:
        """The simulated controller."""
        return self.simulator.robot.planner.controller_name

    def write(self, values: FloatArray) -> None:
        """Apply the values from the next control cycle on."""
        values = np.hstack([values, -values[:, self._mirrored_columns]])
        self.simulator.set_parameters(
            self._names, values.clip(self._lower_bounds, self._upper_bounds)
        )

    def read(self) -> FloatArray:
        """Return the values now in force."""
        return self.simulator.get_parameters(self.space.names)
