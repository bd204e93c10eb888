"""move_base's default recoveries: clear the costmaps, rotate, clear more, rotate, abort."""

import math

from apple.kernels.geometry import floor_to_int, sincos, wrap_angle
from apple.kernels.jit import Array, Record, inline_kernel, kernel
from apple.planners.costmap.footprint import compute_outline_cost
from apple.planners.costmap.local_costmap import LocalCostmap, inflate_local_costmap
from apple.planners.costmap.metadata import convert_to_cells
from apple.planners.costmap.obstacle_layer import crop_lethal_cells
from apple.planners.costmap.settings import LETHAL
from apple.planners.stacks.move_base.buffers import (
    ABORTED,
    PLANNING,
    RECOVERING,
    ROTATING,
    MoveBaseBuffers,
)

PLANNING_FAILED, CONTROL_TIMED_OUT, OSCILLATING = range(3)
"""The values of ``NAVIGATION.recovery_trigger``."""
_RECOVERY_COUNT = 4
_ROTATION_CHECK_STEP = 0.017


@inline_kernel
def request_recovery(navigation: Record, trigger: int) -> None:
    """Make the next cycle start a recovery."""
    navigation.mode = RECOVERING
    navigation.recovery_trigger = trigger


@inline_kernel
def clear_recovery_trigger(navigation: Record, trigger: int) -> None:
    """Restart the sequence of recoveries if the step that triggered them has now succeeded."""
    if navigation.recovery_trigger == trigger:
        navigation.recovery_index = 0


@inline_kernel
def _resume_planning(navigation: Record, time: float) -> None:
    navigation.mode = PLANNING
    navigation.last_plan_time = navigation.last_progress_time = time


@inline_kernel
def _clear_outside_square(
    metadata: Record, lethal_cells: Array, pose: Record, side_length: float
) -> None:
    x0, y0 = convert_to_cells(metadata, pose.x - side_length / 2, pose.y - side_length / 2)
    x1, y1 = convert_to_cells(metadata, pose.x + side_length / 2, pose.y + side_length / 2)
    left, bottom = floor_to_int(x0) + 1, floor_to_int(y0) + 1
    right, top = floor_to_int(x1) - 1, floor_to_int(y1) - 1
    crop_lethal_cells(metadata, lethal_cells, left, bottom, right, top)


@kernel
def start_next_recovery(
    stack: MoveBaseBuffers, robot_index: int, odometry: Record, time: float
) -> None:
    """Start the next recovery; after the last one, abort the goal."""
    config = stack.config
    state = stack.state[robot_index]
    navigation = state.navigation
    if navigation.recovery_index >= _RECOVERY_COUNT or not config.recovery_behavior_enabled:
        navigation.mode = ABORTED
        return
    state.recovery_count += 1
    if navigation.recovery_index % 2:
        navigation.mode = ROTATING
        navigation.remaining_rotation = 2 * math.pi
        navigation.rotation_yaw = odometry.yaw
    else:
        if config.recovery_clears:
            is_aggressive = navigation.recovery_index > 0
            side = 4 * stack.footprint.radius if is_aggressive else config.conservative_reset_dist
            local_cells = stack.local_lethal_cells[robot_index]
            global_cells = stack.global_lethal_cells[robot_index]
            _clear_outside_square(state.local_costmap, local_cells, odometry, side)
            _clear_outside_square(state.global_costmap, global_cells, odometry, side)
            navigation.planned_cell = -1
        _resume_planning(navigation, time)
    navigation.recovery_index += 1 if config.clearing_rotation_allowed else 2


@kernel
def continue_rotation(
    navigation: Record,
    config: Record,
    costmap: LocalCostmap,
    odometry: Record,
    time: float,
    command: Record,
) -> None:
    """Continue a full turn in place, unless the rest of it would touch a lethal cell."""
    navigation.remaining_rotation -= wrap_angle(odometry.yaw - navigation.rotation_yaw)
    navigation.rotation_yaw = odometry.yaw
    inflate_local_costmap(costmap)
    metadata, _, footprint, grid = costmap
    x, y = convert_to_cells(metadata, odometry.x, odometry.y)
    is_finished = navigation.remaining_rotation <= config.yaw_goal_tolerance
    angle = 0.0
    while not is_finished and angle < navigation.remaining_rotation:
        sine, cosine = sincos(odometry.yaw + angle)
        is_finished = compute_outline_cost(grid, metadata, footprint, x, y, sine, cosine) == LETHAL
        angle += _ROTATION_CHECK_STEP
    if is_finished:
        _resume_planning(navigation, time)
    else:
        command.wz = config.recovery_turn_rate
