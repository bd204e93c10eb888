"""The adapter for a planner on ROS."""

from typing import Self

import numpy as np

from apple.fields import check_instance
from apple.parameters import ParameterSpace
from apple.planners.adapter import PlannerAdapter
from apple.robots.robot import Robot
from apple.ros.deployment import create_robot_profile
from apple.runtime.checks import FloatArray
from apple.runtime.client import RosOptions
from apple.runtime.connection import RobotConnection


class RosPlanner(PlannerAdapter):
    """Sets parameters on a running move_base, whatever its local planner, within the limits.

    While the sensors are unusable or there is no goal, the robot has its own values, within the
    limits. Use it in a ``with`` block, or :meth:`close` it, to restore them exactly at the end.

    Args:
        space: The parameters to set.
        options: Topics and limits.
        robot: Supplies the parameter specs, and the lidar's offset and field of view; by default,
            the built-in Jackal.
    """

    def __init__(
        self,
        space: ParameterSpace | None = None,
        options: RosOptions | None = None,
        robot: Robot | None = None,
    ) -> None:
        super().__init__(ParameterSpace() if space is None else space)
        options = check_instance("options", options or RosOptions(), RosOptions)
        profile = create_robot_profile(self.space, check_instance("robot", robot or Robot(), Robot))
        self.connection = RobotConnection(profile, options)
        # What is learned holds for one controller, so a restart must not switch to another.
        self.connection.writer.required_controller_name = self.controller_name

    @property
    def controller_name(self) -> str:
        """The running local planner, such as ``DWAPlannerROS``."""
        return self.connection.writer.controller_name

    def write(self, values: FloatArray) -> None:
        """Send the values that have changed, within the limits."""
        self.connection.apply(self.space.to_dict(values[0]))

    def read(self) -> FloatArray:
        """Return the values that the servers last reported."""
        values = self.connection.writer.values
        return np.array([[values[name] for name in self.space.names]], float)

    def close(self) -> None:
        """Restore the robot's own parameters."""
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()
