"""A differential drive that follows commands imperfectly, its odometry, and localisation."""

import math
from typing import Any

from apple.kernels.geometry import (
    clip,
    compute_distance,
    floor_to_int,
    sincos,
    step_toward,
    wrap_angle,
)
from apple.kernels.jit import Array, Record, inline_kernel, kernel
from apple.kernels.random import draw_normal
from apple.planners.kernel_interface import shift_map_frame
from apple.sim.collision import compute_clearance, find_nearby_shapes
from apple.sim.obstacle_tree import ObstacleTree
from apple.sim.state import COMMAND_HISTORY_LENGTH, RobotModel
from apple.sim.workspace import ThreadWorkspace

_SUBSTEP_SECONDS = 0.01
"""Seconds between collision checks."""
_UPDATE_MIN_DISTANCE = 0.2
_UPDATE_MIN_ANGLE = math.pi / 6
"""The motion after which amcl, by default, updates the pose."""
_ERROR_CORRELATION = 0.8
"""The correlation between the errors of consecutive localisation updates."""


@inline_kernel
def _integrate_motion(state: Record, model: RobotModel, command: Record, dt: float) -> None:
    """Move the robot and its odometry for ``dt`` seconds. The base cannot follow ``command.vy``."""
    config = model.config
    noise_model = state.noise_model
    truth = state.truth
    v = clip(command.vx, -config.max_speed, config.max_speed)
    w = clip(command.wz, -config.max_turn_rate, config.max_turn_rate)
    truth.v = step_toward(truth.v, v, dt * min(config.acceleration, 1 / noise_model.speed_lag))
    truth.w = step_toward(truth.w, w, dt * min(config.turn_acceleration, 1 / noise_model.turn_lag))
    forward, rotation = truth.v * dt, truth.w * dt
    sine, cosine = sincos(truth.yaw + rotation / 2)
    state.odom.x += forward * cosine
    state.odom.y += forward * sine
    state.totals.distance += abs(forward)
    skid = noise_model.skid * math.sqrt(abs(rotation))
    forward += skid * draw_normal(state.generator, model.noise_table)
    lateral = skid * draw_normal(state.generator, model.noise_table) - noise_model.pivot * rotation
    truth.x += forward * cosine - lateral * sine
    truth.y += forward * sine + lateral * cosine
    truth.yaw += rotation


@kernel
def move_robot(
    state: Record,
    command_history: Array,
    tree: ObstacleTree,
    model: RobotModel,
    workspace: ThreadWorkspace,
) -> bool:
    """Send ``state.command`` and move for one control period; return whether the robot collided."""
    config = model.config
    truth = state.truth
    command_history[state.ticks % COMMAND_HISTORY_LENGTH] = state.command
    substep_count = max(1, floor_to_int(config.period / _SUBSTEP_SECONDS + 0.5))
    dt = config.period / substep_count
    # Twice the longest move leaves a margin for slip.
    radius = config.body_radius + 2 * config.max_speed * config.period
    shape_count = find_nearby_shapes(state, tree, radius, workspace)
    shapes = workspace.nearby_shapes
    has_collided = False
    for substep in range(substep_count):
        offset = floor_to_int(((substep + 0.5) * dt - state.noise_model.delay) / config.period)
        delayed_command = command_history[(state.ticks + offset) % COMMAND_HISTORY_LENGTH]
        _integrate_motion(state, model, delayed_command, dt)
        if shape_count and compute_clearance(truth, model, shapes, shape_count, 1e-9) <= 0:
            has_collided = True
            truth.v = truth.w = 0.0
            break
    state.odom.yaw = truth.yaw = wrap_angle(truth.yaw)  # The heading comes from the IMU.
    state.odom.v, state.odom.w = truth.v, truth.w
    return has_collided


@inline_kernel
def update_localization(state: Record, stack: Any, robot_index: int, noise_table: Array) -> None:
    """Cancel odometry drift as amcl does: translate the map, the plan and the goal within odom."""
    last = state.localization_state
    odom = state.odom
    if (
        compute_distance(odom, last.x, last.y) < _UPDATE_MIN_DISTANCE
        and abs(wrap_angle(odom.yaw - last.yaw)) < _UPDATE_MIN_ANGLE
    ):
        return
    last.x, last.y, last.yaw = odom.x, odom.y, odom.yaw
    deviation = state.noise_model.localisation_error * math.sqrt(1 - _ERROR_CORRELATION**2)
    noise_x = deviation * draw_normal(state.generator, noise_table)
    noise_y = deviation * draw_normal(state.generator, noise_table)
    last.error_x = _ERROR_CORRELATION * last.error_x + noise_x
    last.error_y = _ERROR_CORRELATION * last.error_y + noise_y
    dx = odom.x - (state.truth.x + last.error_x - state.start_x) - last.shift_x
    dy = odom.y - (state.truth.y + last.error_y - state.start_y) - last.shift_y
    last.shift_x += dx
    last.shift_y += dy
    state.odom_goal.x += dx
    state.odom_goal.y += dy
    shift_map_frame(stack, robot_index, dx, dy)
