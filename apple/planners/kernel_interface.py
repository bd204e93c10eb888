"""The interfaces between the simulator's control loop, a navigation stack and its controller.

A built-in stack or controller has a ``NamedTuple`` of buffers, and registers a kernel for each of
its functions here with :func:`apple.kernels.dispatch.implement`. The input types hold all that it
can see: odometry and scans, never ground truth.
"""

from typing import Any, NamedTuple

from apple.kernels.beams import LidarGeometry
from apple.kernels.jit import Array, Record
from apple.kernels.memory import create_record_type
from apple.planners.costmap.local_costmap import LocalCostmap

COMMAND = create_record_type("vx vy wz")
"""A velocity command in the robot frame, in m/s and rad/s."""
GOAL = create_record_type("x y yaw")
CONTROL_FAILED, CONTROL_VALID, GOAL_REACHED = range(3)
"""What a controller returns."""


class StackInput(NamedTuple):
    """What one robot gives its navigation stack in one control cycle. Poses are in odom."""

    odometry: Record
    scan_odometry: Record
    """The odometry at the time of the scan."""
    ranges: Array
    lidar: LidarGeometry
    goal: Record
    cycle_index: int


class ControllerInput(NamedTuple):
    """What a stack gives its controller in one control cycle. Poses and points are in odom."""

    odometry: Record
    plan: Array
    """The part of the global plan within the local costmap, shape ``(point_count, 2)``."""
    goal: Record
    costmap: LocalCostmap


def prepare_cycle(stack: Any, robot_index: int, stack_input: StackInput) -> None:
    """Update the costmaps and the global plan, as far as each is due."""
    raise NotImplementedError


def finish_cycle(
    stack: Any, robot_index: int, stack_input: StackInput, controller: Any, command: Record
) -> None:
    """Write this cycle's command: the controller's, or a recovery's. ``command`` starts at zero."""
    raise NotImplementedError


def shift_map_frame(stack: Any, robot_index: int, dx: float, dy: float) -> None:
    """Translate all that is fixed to the map within odom, after a localisation update."""
    raise NotImplementedError


def compute_velocity_command(
    controller: Any, robot_index: int, controller_input: ControllerInput, command: Record
) -> int:
    """Write ``command``; return ``CONTROL_FAILED``, ``CONTROL_VALID`` or ``GOAL_REACHED``."""
    raise NotImplementedError
