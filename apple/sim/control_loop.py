"""The kernel that Python calls: control cycles for a batch of robots, under the episode rules."""

from typing import Any

from apple.kernels.geometry import compute_distance
from apple.kernels.jit import Array, Record, entry_kernel, inline_kernel
from apple.kernels.simd import increment_atomically
from apple.planners.kernel_interface import StackInput, finish_cycle, prepare_cycle
from apple.records import TURN_WEIGHT, Outcome
from apple.sim.collision import is_goal_visible, update_clearance
from apple.sim.kinematics import move_robot, update_localization
from apple.sim.lidar import cast_scan
from apple.sim.obstacle_tree import ObstacleTree
from apple.sim.state import RobotBatch, RobotModel
from apple.sim.workspace import ThreadWorkspace

PREPARE_PHASE = 1
FINISH_PHASE = 2
BOTH_PHASES = 3
"""The halves of a control cycle, as a bit mask. A Python controller runs between them."""

_RUNNING, _SUCCEEDED, _COLLIDED, _TIMEOUT = map(int, Outcome)
_CYCLES_PER_CLEARANCE_SAMPLE = 10
_MAX_DRIFT_METERS = 1.0
"""The largest position error with which a believed arrival counts."""


@inline_kernel
def _has_arrived(state: Record, config: Record) -> bool:
    true_distance = compute_distance(state.truth, state.goal_x, state.goal_y)
    if not config.believed_arrival:
        return true_distance <= config.goal_radius
    return (
        compute_distance(state.odom, state.odom_goal.x, state.odom_goal.y) <= config.goal_radius
        and true_distance <= config.goal_radius + _MAX_DRIFT_METERS
    )


@inline_kernel
def _update_outcome(
    state: Record,
    config: Record,
    has_collided: bool,
    tree: ObstacleTree,
    workspace: ThreadWorkspace,
) -> None:
    elapsed = state.ticks * config.period
    if (
        state.clock_start < 0
        and compute_distance(state.truth, state.start_x, state.start_y) >= config.clock_distance
    ):
        state.clock_start = elapsed
    state.time = elapsed - state.clock_start if state.clock_start >= 0 else 0.0
    if has_collided:
        state.outcome = _COLLIDED
    elif _has_arrived(state, config) and is_goal_visible(state, tree, workspace):
        state.outcome = _SUCCEEDED
    elif elapsed - max(state.clock_start, 0.0) >= state.time_limit - 1e-9:
        # A robot that never starts the clock gets the same limit.
        state.outcome = _TIMEOUT
        state.time = state.time_limit


@inline_kernel
def _accumulate_metrics(
    state: Record,
    previous_v: float,
    previous_w: float,
    tree: ObstacleTree,
    model: RobotModel,
    workspace: ThreadWorkspace,
) -> None:
    totals = state.totals
    truth = state.truth
    totals.roughness += abs(truth.v - previous_v) + TURN_WEIGHT * abs(truth.w - previous_w)
    if state.ticks % _CYCLES_PER_CLEARANCE_SAMPLE == 0:
        update_clearance(state, tree, model, workspace)
        # Weighted by speed, so that standing in open space does not raise the mean.
        totals.weighted_clearance += state.clearance * abs(truth.v)
        totals.clearance_weight += abs(truth.v)


@entry_kernel
def run_cycles(
    robots: RobotBatch,
    tree: ObstacleTree,
    model: RobotModel,
    workspace: ThreadWorkspace,
    stack: Any,
    controller: Any,
    cycle_count: int,
    phases: int,
    robot_counter: Array,
) -> None:
    """Run ``phases`` of ``cycle_count`` control cycles for each running robot.

    A robot that was just reset first scans and plans, even if ``cycle_count`` is zero. Threads
    share the batch by calling this with their own buffers and the same ``robot_counter``, which
    starts at zero.
    """
    while True:
        robot_index = increment_atomically(robot_counter)
        if robot_index >= len(robots.state):
            return
        state = robots.state[robot_index]
        ranges = robots.ranges[robot_index]
        command = state.command
        if state.outcome != _RUNNING or not (cycle_count or state.needs_first_scan):
            continue
        if state.needs_first_scan:
            cast_scan(state, tree, model, workspace, ranges)
        for _ in range(cycle_count + state.needs_first_scan):
            stack_input = StackInput(
                state.odom, state.scan_odom, ranges, model.lidar, state.odom_goal, state.ticks
            )
            if phases & PREPARE_PHASE:
                prepare_cycle(stack, robot_index, stack_input)
            if state.needs_first_scan or not phases & FINISH_PHASE:
                state.needs_first_scan = False
                continue
            command.vx = command.vy = command.wz = 0.0
            finish_cycle(stack, robot_index, stack_input, controller, command)
            if state.is_manual:
                state.command = state.manual_command
            previous_v, previous_w = state.truth.v, state.truth.w
            command_history = robots.command_history[robot_index]
            has_collided = move_robot(state, command_history, tree, model, workspace)
            state.ticks += 1
            _update_outcome(state, model.config, has_collided, tree, workspace)
            _accumulate_metrics(state, previous_v, previous_w, tree, model, workspace)
            if state.is_localized:
                update_localization(state, stack, robot_index, model.noise_table)
            cast_scan(state, tree, model, workspace, ranges)
            if state.outcome != _RUNNING:
                break
        if phases & FINISH_PHASE:
            update_clearance(state, tree, model, workspace)
