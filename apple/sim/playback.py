"""The simulated navigation stack, fed with recorded inputs in place of simulated ones."""

from typing import Any

import attrs
import numpy as np

from apple.parameters import ParameterSpace
from apple.robots.robot import Robot, Rules
from apple.runtime.checks import FloatArray, InputError
from apple.sim.adapter import SimulatedPlanner
from apple.sim.simulator import Simulator
from apple.worlds.world import World

_ENDLESS_RULES = Rules(goal_radius=0.0, time_limit=1e6)
_EMPTY_WORLD = World(
    name="empty", circles=np.empty((0, 3)), start=np.zeros(3), goal=np.array([0.01, 0])
)


class Playback(Simulator):
    """Computes what the controller would have commanded on a recording, for many parameter sets.

    Each row of the recording is one control cycle, before which the simulated sensors are
    overwritten. So a command affects later rows only through the controller's memory.

    Args:
        robot: Gives the controller, the footprint and the lidar.
        space: The parameters that vary.
        set_count: The number of parameter sets evaluated at once.
        interval: Seconds between rows.
        odometry: Rows of x, y, yaw, speed and turn rate.
        ranges: Scans, shape ``(row_count, beam_count)``.
        angles: Their directions, ascending. Each beam of the robot takes the nearest.
        route: The goal, shape ``(2,)``, or the plans to follow, shape ``(row_count, points, 2)``.
        threads: The number of cores to use.
    """

    def __init__(
        self,
        robot: Robot,
        space: ParameterSpace,
        set_count: int,
        *,
        interval: float,
        odometry: FloatArray,
        ranges: FloatArray,
        angles: FloatArray,
        route: FloatArray,
        threads: int | None = None,
    ) -> None:
        stack = robot.move_base
        self._has_plans = route.ndim > 1
        # One cycle stands for `interval` seconds, so the update rates scale with it.
        time_scale = max(interval * stack.controller_frequency, 1.0)
        rates: dict[str, Any] = {
            name: min(getattr(stack, name) * time_scale, stack.controller_frequency)
            for name in ("local_update_frequency", "global_update_frequency", "planner_frequency")
        }
        if self._has_plans:
            rates["planner_frequency"] = 0.0
        robot = attrs.evolve(robot, move_base=attrs.evolve(stack, **rates))
        super().__init__([_EMPTY_WORLD], set_count, robot, _ENDLESS_RULES, threads)
        self.planner = SimulatedPlanner(self, space)
        # The global costmap is centred on odom's origin. A whole-cell shift keeps cell boundaries.
        origin = np.round(odometry[0, :2] / stack.global_resolution) * stack.global_resolution
        self._odometry = odometry - [*origin, 0, 0, 0]
        self._route = route - origin
        costmap_size = stack.global_width, stack.global_height
        if not self._has_plans and (2 * abs(self._route) >= costmap_size).any():
            raise InputError(
                "A recorded goal lies outside the global costmap. Record the plans too, "
                "or raise MoveBase.global_width and MoveBase.global_height."
            )
        angle_errors = abs(angles[:, None] - robot.lidar.angles)
        scans = ranges[:, angle_errors.argmin(axis=0)]
        is_covered = angle_errors.min(axis=0) <= np.median(np.diff(angles))
        self._scans = np.where(is_covered & (scans >= robot.lidar.min_range), scans, np.inf)

    def compute_commands(self, sets: FloatArray, own_speed: bool = False) -> FloatArray:
        """Return speed and turn rate, shape ``(set_count, row_count, 2)``, for each parameter set.

        With ``own_speed`` each controller gets its own last command in place of the recorded speed.
        """
        for robot_index in range(self.count):
            self.reset(robot_index, 0, 0)
        self.planner.set_parameters(sets)
        state = self.state
        state["needs_first_scan"] = False
        commands = np.zeros((self.count, len(self._scans), 2))
        for row, (pose, scan) in enumerate(zip(self._odometry, self._scans, strict=True)):
            state["odom"] = state["scan_odom"] = tuple(pose)
            if own_speed and row:
                state["odom"]["v"] = state["command"]["vx"]
            self.ranges[:] = scan
            goal = self._route[row, -1] if self._has_plans else self._route
            state["odom_goal"] = *goal, 0.0
            if self._has_plans:
                self._stack.set_plan(self._route[row])
            # A recovery would respond to a failure that the recorded robot did not have.
            if row or self._has_plans:
                self._stack.resume_control()
            self.advance(self.period)
            commands[:, row] = self.commands[:, ::2]
        return commands
