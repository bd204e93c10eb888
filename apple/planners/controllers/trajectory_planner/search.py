"""The velocity that the real TrajectoryPlannerROS selects, found with far fewer footprint checks.

A trajectory's distance costs depend only on its end point, and obstacles can only add to them. So
candidates are kept in a min-heap by a lower bound of their cost, and only the top one is refined.
"""

import math

import numpy as np

from apple.kernels.geometry import compute_norm, floor_to_int, sincos, wrap_angle
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel, kernel
from apple.planners.controllers.trajectory_planner.buffers import (
    SearchWorkspace,
    TrajectoryPlannerBuffers,
)
from apple.planners.controllers.trajectory_planner.samples import filter_samples, generate_samples
from apple.planners.controllers.trajectory_planner.trajectories import (
    IN_COLLISION,
    NO_PATH_TO_GOAL,
    SearchContext,
    compute_occupancy_cost,
    compute_pose,
    compute_total_cost,
    generate_trajectory,
    score_trajectory,
)
from apple.planners.costmap.distance_field import (
    UNREACHABLE,
    add_query,
    add_source,
    allow_cell,
    find_traversable_cells,
    rasterize_plan,
    reset_bfs,
    run_bfs,
)
from apple.planners.costmap.footprint import rasterize_footprint
from apple.planners.costmap.metadata import convert_to_cells, get_cell_index, is_on_grid
from apple.planners.kernel_interface import ControllerInput

_CELL_AND_NEIGHBORS = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))


@inline_kernel
def _query_lookahead(context: SearchContext, turn: Record, workspace: SearchWorkspace) -> None:
    """Add the BFS queries that :func:`_get_lookahead_distance` reads."""
    for dx, dy in _CELL_AND_NEIGHBORS:
        x, y = turn.lookahead_x + dx, turn.lookahead_y + dy
        if is_on_grid(context.metadata, x, y):
            add_query(workspace.bfs, x, y, context.metadata.stride, workspace.goal_distances)


@inline_kernel
def _get_lookahead_distance(context: SearchContext, turn: Record, goal_distances: Array) -> int:
    """Return the goal distance of the cell that a turn would face.

    An obstacle cell beside a reachable one ranks after all reachable cells, and before the rest.
    """
    result = UNREACHABLE + 1
    for dx, dy in _CELL_AND_NEIGHBORS:
        x, y = turn.lookahead_x + dx, turn.lookahead_y + dy
        if is_on_grid(context.metadata, x, y):
            distance = goal_distances[y * context.metadata.stride + x]
            if distance < UNREACHABLE:
                result = min(result, UNREACHABLE if dx or dy else distance)
    return result


@kernel
def _score_end_points(
    context: SearchContext,
    odometry: Record,
    plan_cell_count: int,
    candidate_count: int,
    scale: float,
    start_cost: int,
    workspace: SearchWorkspace,
) -> None:
    """Set each candidate's distance costs, or infinity if its end has no path to the goal."""
    bfs = workspace.bfs
    stride = context.metadata.stride
    row_ranges = workspace.row_ranges
    reset_bfs(bfs)
    first_column, last_column = rasterize_footprint(
        context.metadata, context.footprint, odometry, row_ranges
    )
    for x in range(first_column, last_column + 1):
        for y in range(row_ranges[x, 0], row_ranges[x, 1] + 1):
            allow_cell(bfs, x, y)
    for i in range(plan_cell_count):
        add_source(bfs, workspace.plan_cells[i, 0], workspace.plan_cells[i, 1])
    for i in range(candidate_count):
        candidate = workspace.candidates[i]
        end_cell = as_unsigned_index(candidate.end_y * stride + candidate.end_x)
        if workspace.goal_distances[end_cell] < UNREACHABLE:
            add_query(bfs, candidate.end_x, candidate.end_y, stride, workspace.path_distances)
    run_bfs(bfs, context.metadata, workspace.path_distances)
    path_weight = context.parameters.path_distance_bias * scale
    goal_weight = context.parameters.goal_distance_bias * scale
    for i in range(candidate_count):
        candidate = workspace.candidates[i]
        end_cell = as_unsigned_index(candidate.end_y * stride + candidate.end_x)
        goal_distance = workspace.goal_distances[end_cell]
        cost = path_weight * workspace.path_distances[end_cell] + goal_weight * goal_distance
        candidate.distance_cost = cost if goal_distance < UNREACHABLE else math.inf
        candidate.occupancy_cost = max(start_cost, candidate.occupancy_cost)
        candidate.cost = compute_total_cost(candidate, context.parameters)


@inline_kernel
def _is_entry_less(entry: Record, cost: float, candidate_index: int) -> bool:
    """Order heap entries by cost; ties go to the earlier sample."""
    return (entry.cost < cost) | ((entry.cost == cost) & (entry.candidate_index < candidate_index))


@inline_kernel
def _sift_down(heap: Array, size: int, i: int, cost: float, candidate_index: int) -> None:
    """Replace ``heap[i]`` with a new entry, and restore the heap order below it."""
    while 2 * i + 1 < size:
        left = heap[as_unsigned_index(2 * i + 1)]
        right = heap[as_unsigned_index(min(2 * i + 2, size - 1))]
        child_index = 2 * i + 1 + _is_entry_less(right, left.cost, left.candidate_index)
        child = heap[as_unsigned_index(child_index)]
        if not _is_entry_less(child, cost, candidate_index):
            break
        heap[as_unsigned_index(i)].cost = child.cost
        heap[as_unsigned_index(i)].candidate_index = child.candidate_index
        i = child_index
    heap[as_unsigned_index(i)].cost = cost
    heap[as_unsigned_index(i)].candidate_index = candidate_index


@kernel
def _find_best_forward(
    context: SearchContext, forward_count: int, workspace: SearchWorkspace
) -> int:
    """Return the index of the cheapest valid forward candidate, or -1."""
    heap = workspace.heap
    size = 0
    for i in range(forward_count):
        heap[as_unsigned_index(size)].cost = workspace.candidates[i].cost
        heap[as_unsigned_index(size)].candidate_index = i
        size += workspace.candidates[i].cost < math.inf
    for i in range(size // 2 - 1, -1, -1):
        _sift_down(heap, size, i, heap[i].cost, heap[i].candidate_index)
    while size:
        index = heap[0].candidate_index
        candidate = workspace.candidates[index]
        if candidate.next_step <= 0:
            return index
        if score_trajectory(context, workspace.trajectories, candidate, candidate.cost):
            _sift_down(heap, size, 0, candidate.cost, index)
        else:
            size -= 1
            _sift_down(heap, size, 0, heap[size].cost, heap[size].candidate_index)
    return -1


@kernel
def _find_best_turn(
    context: SearchContext,
    start: int,
    end: int,
    best_index: int,
    memory: Record,
    workspace: SearchWorkspace,
) -> int:
    """Let each turn in place replace the best so far if it costs no more and faces nearer goal."""
    best_lookahead_distance = UNREACHABLE + 2
    for i in range(start, end):
        turn = workspace.candidates[i]
        max_cost = workspace.candidates[best_index].cost if best_index >= 0 else 1e300
        is_left = workspace.samples[1, turn.sample_index] > 0
        is_barred = memory.left_barred if is_left else memory.right_barred
        if is_barred or turn.cost > max_cost:
            continue
        if not is_on_grid(context.metadata, turn.lookahead_x, turn.lookahead_y):
            continue
        lookahead_distance = _get_lookahead_distance(context, turn, workspace.goal_distances)
        if (
            lookahead_distance < best_lookahead_distance
            and score_trajectory(context, workspace.trajectories, turn, max_cost)
            and turn.cost <= max_cost
        ):
            best_index = i
            best_lookahead_distance = lookahead_distance
    return best_index


@inline_kernel
def _record_turn(memory: Record, x: float, y: float, w: float) -> None:
    # A second turn in one direction bars the opposite direction.
    if w < 0:
        memory.left_barred |= memory.turned_right
        memory.turned_right = True
    elif w > 0:
        memory.right_barred |= memory.turned_left
        memory.turned_left = True
    memory.turn_x, memory.turn_y = x, y


@inline_kernel
def _expire_memory(memory: Record, parameters: Record, x: float, y: float, yaw: float) -> None:
    if compute_norm(x - memory.turn_x, y - memory.turn_y) > parameters.oscillation_reset_dist:
        memory.turned_left = memory.turned_right = memory.left_barred = memory.right_barred = False
    if (
        compute_norm(x - memory.escape_x, y - memory.escape_y) > parameters.escape_reset_dist
        or abs(wrap_angle(yaw - memory.escape_yaw)) > parameters.escape_reset_theta
    ):
        memory.escaping = False


@kernel
def _can_escape(context: SearchContext, has_path_to_goal: bool) -> bool:
    """Return whether the robot may reverse: even into an obstacle, unless its path ends first."""
    trajectory = generate_trajectory(context, context.parameters.escape_vel, 0.0)
    for step in range(int(trajectory.step_count)):
        cost = compute_occupancy_cost(context, compute_pose(context, trajectory, step), 0)
        if cost == IN_COLLISION:
            return True
        if cost == NO_PATH_TO_GOAL or not has_path_to_goal:
            return False
    return True


@inline_kernel
def _has_path_to_goal(context: SearchContext, workspace: SearchWorkspace) -> bool:
    robot_cell = get_cell_index(context.metadata, context.x, context.y)
    return workspace.goal_distances[robot_cell] < UNREACHABLE


@kernel
def _find_best_sample(
    context: SearchContext,
    odometry: Record,
    memory: Record,
    goal_distance: float,
    plan_cell_count: int,
    config: Record,
    workspace: SearchWorkspace,
) -> int:
    """Return the best sample's index, or -1. The BFS must have the goal cell as its source."""
    metadata = context.metadata
    sine, cosine = sincos(context.yaw)
    start_cost = compute_occupancy_cost(context, (context.x, context.y, sine, cosine), 0)
    forward_count = total_count = 0
    if start_cost >= 0:
        horizon = config.period if config.dwa else context.parameters.sim_time
        forward_count, total_count = generate_samples(
            context, horizon, goal_distance, memory.escaping != 0, workspace.samples
        )
        forward_count, total_count = filter_samples(context, forward_count, total_count, workspace)
    for i in range(total_count):
        candidate = workspace.candidates[i]
        x, y = candidate.end_x, candidate.end_y
        add_query(workspace.bfs, x, y, metadata.stride, workspace.goal_distances)
        if i >= forward_count:
            _query_lookahead(context, candidate, workspace)
    run_bfs(workspace.bfs, metadata, workspace.goal_distances)
    if not total_count or not _has_path_to_goal(context, workspace):
        return -1
    scale = metadata.resolution if config.meter_scoring else 1.0
    _score_end_points(context, odometry, plan_cell_count, total_count, scale, start_cost, workspace)
    best_index = _find_best_forward(context, forward_count, workspace)
    best_index = _find_best_turn(context, forward_count, total_count, best_index, memory, workspace)
    return workspace.candidates[best_index].sample_index if best_index >= 0 else -1


@inline_kernel
def _round_to_float32(value: float) -> float:
    """The real planner reads its pose and velocity as float32."""
    return np.float64(np.float32(value))


@kernel
def find_best_command(
    controller: TrajectoryPlannerBuffers,
    robot_index: int,
    controller_input: ControllerInput,
    command: Record,
) -> bool:
    """Write the command that the real planner selects; return whether there is a valid one.

    The costmap must be inflated, and ``command`` zero. Updates the robot's memory.
    """
    parameters = controller.parameters[robot_index]
    memory = controller.memory[robot_index]
    workspace = controller.workspace
    odometry, plan, _, costmap = controller_input
    metadata = costmap.metadata
    x, y = _round_to_float32(odometry.x), _round_to_float32(odometry.y)
    yaw = _round_to_float32(odometry.yaw)
    v, w = _round_to_float32(odometry.v), _round_to_float32(wrap_angle(odometry.w))
    column, row = convert_to_cells(metadata, x, y)
    cell_count = rasterize_plan(metadata, plan, workspace.plan_cells)
    if not cell_count or not is_on_grid(metadata, column, row):
        return False
    goal_x, goal_y = (
        workspace.plan_cells[cell_count - 1, 0],
        workspace.plan_cells[cell_count - 1, 1],
    )
    goal_cell = get_cell_index(metadata, goal_x, goal_y)
    context = SearchContext(
        costmap.grid, metadata, costmap.footprint, parameters, column, row, yaw, v, w, goal_cell
    )

    bfs = workspace.bfs
    find_traversable_cells(costmap.grid, metadata, bfs)
    reset_bfs(bfs)
    add_source(bfs, goal_x, goal_y)
    add_query(
        bfs, floor_to_int(column), floor_to_int(row), metadata.stride, workspace.goal_distances
    )
    goal_distance = compute_norm(plan[-1, 0] - x, plan[-1, 1] - y)
    best_index = _find_best_sample(
        context, odometry, memory, goal_distance, cell_count, controller.config, workspace
    )

    is_valid = best_index >= 0 or _can_escape(context, _has_path_to_goal(context, workspace))
    if best_index >= 0:
        command.vx = workspace.samples[0, best_index]
        command.wz = wrap_angle(workspace.samples[1, best_index])
        if command.vx <= 0:
            _record_turn(memory, x, y, workspace.samples[1, best_index])
    elif is_valid:
        command.vx = parameters.escape_vel
        if not memory.escaping:
            memory.escaping = True
            memory.escape_x, memory.escape_y, memory.escape_yaw = x, y, yaw
    _expire_memory(memory, parameters, x, y, yaw)
    return is_valid
