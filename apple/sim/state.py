"""The memory that the simulator's kernels operate on: the physical robots and their settings.

Frames: *world* is the frame of the obstacles. *Odom* starts at the robot's start position with the
world's axes, and drifts as odometry does. Costmaps, plans and goals are in odom. On a known map,
localisation translates the global costmap, the plan and the goal within odom to cancel that drift.
"""

from typing import NamedTuple

import numpy as np

from apple.kernels.beams import LidarGeometry
from apple.kernels.geometry import POSE
from apple.kernels.jit import Array, Record
from apple.kernels.memory import allocate_aligned, create_record, create_record_type
from apple.kernels.random import GENERATOR, create_noise_table
from apple.planners.kernel_interface import COMMAND, GOAL
from apple.records import Outcome
from apple.robots.robot import Imperfections, Robot, Rules, Wheels
from apple.sim.obstacle_tree import TREE_ROOT
from apple.worlds.world import compute_polygon_edges

COMMAND_HISTORY_LENGTH = 128

_CONFIG = create_record_type("period body_radius", settings_classes=(Wheels, Rules))
_LOCALIZATION = create_record_type("x y yaw error_x error_y shift_x shift_y")
"""The last localisation update: the pose in odom then, its error, and the map's total shift."""
_TOTALS = create_record_type("distance roughness weighted_clearance clearance_weight")
STATE = create_record_type(
    "start_x start_y goal_x goal_y clock_start time clearance time_limit",
    "ticks outcome needs_first_scan is_manual is_localized",
    generator=GENERATOR,
    tree_root=TREE_ROOT,
    localization_state=_LOCALIZATION,
    truth=POSE,
    odom=POSE,
    scan_truth=POSE,
    scan_odom=POSE,
    odom_goal=GOAL,
    command=COMMAND,
    manual_command=COMMAND,
    noise_model=create_record_type(settings_classes=[Imperfections]),
    totals=_TOTALS,
)
"""One robot. ``ticks`` counts control cycles; ``start`` and ``goal`` are in the world frame."""


class RobotModel(NamedTuple):
    """The physical robot and the rules: shared by all robots, and constant."""

    config: Record
    body_boxes: Array
    """Rows of ``(x, y, length, width)``; empty if the robot has an outline."""
    body_edges: Array
    """The sides of the boxes or of the outline, as rows of ``(x0, y0, x1, y1)``."""
    lidar: LidarGeometry
    noise_table: Array

    @classmethod
    def build(cls, robot: Robot, rules: Rules, period: float) -> RobotModel:
        """Lay out the settings for the kernels, given the seconds per control cycle."""
        body_radius = np.linalg.norm(robot.polygons, axis=2).max()
        lidar = LidarGeometry.build(robot.lidar)
        return cls(
            create_record(_CONFIG, robot.wheels, rules, period=period, body_radius=body_radius),
            np.array(() if robot.outline else robot.body).reshape(-1, 4),
            np.ascontiguousarray(compute_polygon_edges(robot.polygons).reshape(-1, 4)),
            lidar,
            create_noise_table(lidar.directions.shape[1]),
        )


class RobotBatch(NamedTuple):
    """The mutable state of all robots, a row each."""

    state: Array
    ranges: Array
    """The newest scan in metres; infinity where nothing returned."""
    command_history: Array
    """Recent commands, indexed by cycle modulo ``COMMAND_HISTORY_LENGTH``."""

    @classmethod
    def build(cls, robot_count: int, lidar: LidarGeometry) -> RobotBatch:
        """Allocate robots that are idle until they are reset."""
        state = np.zeros(robot_count, STATE)
        state["outcome"] = Outcome.TIMEOUT
        return cls(
            state,
            allocate_aligned((robot_count, lidar.directions.shape[1]), np.float32, np.inf),
            np.zeros((robot_count, COMMAND_HISTORY_LENGTH), COMMAND),
        )
