"""move_base's loop, one control cycle at a time: costmaps, global planning, control, timeouts."""

from typing import Any

from apple.kernels.dispatch import implement
from apple.kernels.geometry import compute_distance, floor_to_int
from apple.kernels.jit import Array, Record, entry_kernel, inline_kernel, kernel
from apple.planners.costmap.inflation_layer import get_cost, get_radius_cells, inflate_costmap
from apple.planners.costmap.local_costmap import LocalCostmap, inflate_local_costmap
from apple.planners.costmap.metadata import convert_to_cells, get_cell_index
from apple.planners.costmap.obstacle_layer import (
    partition_lethal_cells,
    shift_rolling_window,
    update_lethal_cells,
)
from apple.planners.kernel_interface import (
    CONTROL_FAILED,
    GOAL_REACHED,
    ControllerInput,
    StackInput,
    compute_velocity_command,
    finish_cycle,
    prepare_cycle,
    shift_map_frame,
)
from apple.planners.navfn import find_plan
from apple.planners.stacks.move_base.buffers import (
    ARRIVED,
    CONTROLLING,
    PLANNING,
    RECOVERING,
    ROTATING,
    MoveBaseBuffers,
)
from apple.planners.stacks.move_base.recoveries import (
    CONTROL_TIMED_OUT,
    OSCILLATING,
    PLANNING_FAILED,
    clear_recovery_trigger,
    continue_rotation,
    request_recovery,
    start_next_recovery,
)

_PRUNE_DISTANCE = 1.0


@inline_kernel
def _is_due(cycle_index: int, config: Record, frequency: float) -> bool:
    """Return whether a task that runs at ``frequency`` runs in this cycle."""
    rate = frequency / config.controller_frequency
    return floor_to_int(cycle_index * rate + 1e-9) != floor_to_int((cycle_index - 1) * rate + 1e-9)


@inline_kernel
def _apply_scan(
    stack: MoveBaseBuffers, metadata: Record, lethal_cells: Array, stack_input: StackInput
) -> None:
    update_lethal_cells(
        metadata,
        lethal_cells,
        stack_input.scan_odometry,
        stack_input.ranges,
        stack_input.lidar,
        stack.footprint,
        stack.config,
        stack.raytrace,
    )


@inline_kernel
def _update_costmaps(stack: MoveBaseBuffers, robot_index: int, stack_input: StackInput) -> None:
    config = stack.config
    state = stack.state[robot_index]
    pose = stack_input.scan_odometry
    if _is_due(stack_input.cycle_index, config, config.local_update_frequency):
        lethal_cells = stack.local_lethal_cells[robot_index]
        shift_rolling_window(state.local_costmap, lethal_cells, pose)
        _apply_scan(stack, state.local_costmap, lethal_cells, stack_input)
    if _is_due(stack_input.cycle_index, config, config.global_update_frequency):
        lethal_cells = stack.global_lethal_cells[robot_index]
        if state.global_costmap.is_rolling:
            shift_rolling_window(state.global_costmap, lethal_cells, pose)
        if config.global_obstacle_layer:
            update_range = config.update_range + abs(stack_input.lidar.config.offset)
            partition_lethal_cells(state.global_costmap, lethal_cells, pose, update_range)
            _apply_scan(stack, state.global_costmap, lethal_cells, stack_input)
        state.navigation.planned_cell = -1


@kernel
def _update_global_plan(stack: MoveBaseBuffers, robot_index: int, stack_input: StackInput) -> None:
    navigation = stack.state[robot_index].navigation
    metadata = stack.state[robot_index].global_costmap
    odometry = stack_input.odometry
    x, y = convert_to_cells(metadata, odometry.x, odometry.y)
    cell = get_cell_index(metadata, x, y)
    # The same costmap and the same start cell give the same plan, or the same costly failure.
    if (
        cell < 0
        or navigation.planned_cell != cell
        or navigation.planned_radius != get_radius_cells(metadata)
        or navigation.planned_scaling != metadata.cost_scaling_factor
    ):
        grid = stack.global_grid
        lethal_cells = stack.global_lethal_cells[robot_index]
        static_layer = stack.static_layers[metadata.static_start : metadata.static_end]
        inscribed_radius = stack.footprint.inscribed_radius
        inflate_costmap(metadata, lethal_cells, static_layer, inscribed_radius, 0.0, grid)
        navigation.has_plan = find_plan(
            grid,
            metadata,
            odometry,
            stack_input.goal,
            stack.potential_field,
            stack.plans[robot_index],
            navigation.plan_info,
        )
        navigation.planned_cell = cell
        navigation.planned_radius = get_radius_cells(metadata)
        navigation.planned_scaling = metadata.cost_scaling_factor
    time = stack_input.cycle_index * stack.config.period
    deadline = navigation.last_plan_time + stack.config.planner_patience
    if navigation.has_plan:
        navigation.mode = CONTROLLING
        navigation.last_plan_time = time
        navigation.plan_info.start = 0
        clear_recovery_trigger(navigation, PLANNING_FAILED)
    elif navigation.mode == PLANNING and time > deadline:
        request_recovery(navigation, PLANNING_FAILED)


@implement(prepare_cycle, MoveBaseBuffers)
def _prepare_cycle(stack: MoveBaseBuffers, robot_index: int, stack_input: StackInput) -> None:
    _update_costmaps(stack, robot_index, stack_input)
    navigation = stack.state[robot_index].navigation
    # The global planner still runs after controller_patience expires. A new plan sets mode to
    # CONTROLLING, which cancels the pending recovery.
    is_planner_running = navigation.mode == CONTROLLING or (
        navigation.mode == RECOVERING and navigation.recovery_trigger != PLANNING_FAILED
    )
    is_due = _is_due(stack_input.cycle_index, stack.config, stack.config.planner_frequency)
    if navigation.mode == PLANNING or (is_planner_running and is_due):
        _update_global_plan(stack, robot_index, stack_input)


@kernel
def _prune_plan(plan: Array, plan_info: Record, metadata: Record, pose: Record) -> tuple[int, int]:
    """Return the slice of the plan that the controller gets, and drop the points behind it."""
    radius = max(metadata.width, metadata.height) * metadata.resolution / 2
    start = plan_info.start
    while start < plan_info.end and compute_distance(pose, plan[start, 0], plan[start, 1]) > radius:
        start += 1
    end = start
    while end < plan_info.end:
        end += 1
        if (pose.x - plan[end - 1, 0]) ** 2 + (pose.y - plan[end - 1, 1]) ** 2 > radius * radius:
            break
    while start < end and compute_distance(pose, plan[start, 0], plan[start, 1]) >= _PRUNE_DISTANCE:
        start += 1
        plan_info.start += 1
    return start, end


@inline_kernel
def _run_controller(
    stack: MoveBaseBuffers,
    robot_index: int,
    stack_input: StackInput,
    costmap: LocalCostmap,
    controller: Any,
    command: Record,
) -> None:
    config = stack.config
    navigation = stack.state[robot_index].navigation
    odometry = stack_input.odometry
    time = stack_input.cycle_index * config.period
    if 0 < config.oscillation_timeout < time - navigation.last_progress_time:
        request_recovery(navigation, OSCILLATING)
    plan = stack.plans[robot_index]
    start, end = _prune_plan(plan, navigation.plan_info, costmap.metadata, odometry)
    status = CONTROL_FAILED
    if start < end:
        controller_input = ControllerInput(odometry, plan[start:end], stack_input.goal, costmap)
        status = compute_velocity_command(controller, robot_index, controller_input, command)
    if status == GOAL_REACHED:
        navigation.mode = ARRIVED
    if status != CONTROL_FAILED:
        navigation.last_control_time = time
        clear_recovery_trigger(navigation, CONTROL_TIMED_OUT)
        return
    stack.state[robot_index].failed_cycle_count += 1
    if time > navigation.last_control_time + config.controller_patience:
        request_recovery(navigation, CONTROL_TIMED_OUT)
    else:
        navigation.mode = PLANNING
        navigation.last_plan_time = time


@implement(finish_cycle, MoveBaseBuffers)
def _finish_cycle(
    stack: MoveBaseBuffers,
    robot_index: int,
    stack_input: StackInput,
    controller: Any,
    command: Record,
) -> None:
    state = stack.state[robot_index]
    navigation = state.navigation
    odometry = stack_input.odometry
    time = stack_input.cycle_index * stack.config.period
    progress = compute_distance(odometry, navigation.progress_x, navigation.progress_y)
    if progress >= stack.config.oscillation_distance:
        navigation.progress_x, navigation.progress_y = odometry.x, odometry.y
        navigation.last_progress_time = time
        clear_recovery_trigger(navigation, OSCILLATING)
    lethal_cells = stack.local_lethal_cells[robot_index]
    costmap = LocalCostmap(state.local_costmap, lethal_cells, stack.footprint, stack.local_grid)
    if navigation.mode == CONTROLLING:
        _run_controller(stack, robot_index, stack_input, costmap, controller, command)
    elif navigation.mode == RECOVERING:
        start_next_recovery(stack, robot_index, odometry, time)
    if navigation.mode == ROTATING:
        continue_rotation(navigation, stack.config, costmap, odometry, time, command)


@implement(shift_map_frame, MoveBaseBuffers)
def _shift_map_frame(stack: MoveBaseBuffers, robot_index: int, dx: float, dy: float) -> None:
    state = stack.state[robot_index]
    state.global_costmap.origin_x += dx
    state.global_costmap.origin_y += dy
    plan = stack.plans[robot_index]
    for i in range(state.navigation.plan_info.end):
        plan[i, 0] += dx
        plan[i, 1] += dy


@entry_kernel
def render_local_costmaps(stack: MoveBaseBuffers, output_costs: Array) -> None:
    """Write every robot's inflated local costmap, shape ``(robot_count, height, width)``."""
    grid = stack.local_grid
    for robot_index in range(len(stack.state)):
        metadata = stack.state[robot_index].local_costmap
        lethal_cells = stack.local_lethal_cells[robot_index]
        inflate_local_costmap(LocalCostmap(metadata, lethal_cells, stack.footprint, grid))
        for y in range(metadata.height):
            for x in range(metadata.width):
                output_costs[robot_index, y, x] = get_cost(grid, y * metadata.stride + x)
