"""TrajectoryPlannerROS behind the controller interface: goal handling around the search."""

import math
from typing import Any

import numpy as np

from apple.kernels.dispatch import implement
from apple.kernels.geometry import clip, compute_distance, step_toward, wrap_angle
from apple.kernels.jit import Array, Record, inline_kernel
from apple.kernels.memory import create_record
from apple.planners.controller import ControllerBackend
from apple.planners.controllers.trajectory_planner.buffers import (
    CONFIG,
    MEMORY,
    SearchWorkspace,
    TrajectoryPlannerBuffers,
)
from apple.planners.controllers.trajectory_planner.search import find_best_command
from apple.planners.costmap.local_costmap import inflate_local_costmap
from apple.planners.kernel_interface import (
    CONTROL_FAILED,
    CONTROL_VALID,
    GOAL_REACHED,
    ControllerInput,
    compute_velocity_command,
)

_STOPPED_VELOCITY = 0.01


class TrajectoryPlannerBackend(ControllerBackend):
    """The planner's memory for each robot of a simulator."""

    def __init__(self, stack: Any, parameters: Array) -> None:
        self._config = create_record(CONFIG, stack, period=1 / stack.controller_frequency)
        self._parameters = parameters
        self._memory = np.zeros(len(parameters), MEMORY)

    def create_buffers(self, local_layout: Record) -> TrajectoryPlannerBuffers:
        """Return the shared state with a new workspace."""
        workspace = SearchWorkspace.build(local_layout)
        return TrajectoryPlannerBuffers(self._config, self._parameters, self._memory, workspace)

    def reset_robot(self, robot_index: int) -> None:
        """Clear the oscillation, escape and goal state."""
        self._memory[robot_index] = 0

    def start_goal(self, robot_index: int) -> None:
        """Stop turning to the previous goal's heading."""
        self._memory["turning_to_goal"][robot_index] = False


@inline_kernel
def _stop_and_turn_to_goal(
    controller: TrajectoryPlannerBuffers,
    robot_index: int,
    controller_input: ControllerInput,
    command: Record,
) -> int:
    """At the goal position: decelerate to a stop, then turn to the goal heading."""
    parameters = controller.parameters[robot_index]
    memory = controller.memory[robot_index]
    odometry = controller_input.odometry
    period = controller.config.period
    yaw_error = wrap_angle(controller_input.goal.yaw - odometry.yaw)
    is_stopped = abs(odometry.v) <= _STOPPED_VELOCITY and abs(odometry.w) <= _STOPPED_VELOCITY
    if abs(yaw_error) <= controller.config.yaw_goal_tolerance:
        memory.turning_to_goal = False
        return GOAL_REACHED if is_stopped else CONTROL_VALID
    if is_stopped or memory.turning_to_goal:
        memory.turning_to_goal = True
        rate = step_toward(abs(odometry.w), abs(yaw_error), parameters.acc_lim_theta * period)
        rate = min(rate, math.sqrt(2 * parameters.acc_lim_theta * abs(yaw_error)))
        rate = clip(rate, parameters.min_in_place_vel_theta, parameters.max_vel_theta)
        command.wz = math.copysign(rate, yaw_error)
    else:
        command.vx = step_toward(odometry.v, 0.0, parameters.acc_lim_x * period)
        command.wz = step_toward(odometry.w, 0.0, parameters.acc_lim_theta * period)
    return CONTROL_VALID


@implement(compute_velocity_command, TrajectoryPlannerBuffers)
def _compute_velocity_command(
    controller: TrajectoryPlannerBuffers,
    robot_index: int,
    controller_input: ControllerInput,
    command: Record,
) -> int:
    plan = controller_input.plan
    distance = compute_distance(controller_input.odometry, plan[-1, 0], plan[-1, 1])
    if distance <= controller.config.xy_goal_tolerance:
        return _stop_and_turn_to_goal(controller, robot_index, controller_input, command)
    inflate_local_costmap(controller_input.costmap)
    is_valid = find_best_command(controller, robot_index, controller_input, command)
    return CONTROL_VALID if is_valid else CONTROL_FAILED
