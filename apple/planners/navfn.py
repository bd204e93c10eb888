"""navfn, the global planner: a potential propagates from the robot, and the path descends it.

Cells are visited in the real planner's order, which affects the result. The real one fills a disc;
this one stops at the boundary of an ellipse that contains every near-optimal route.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from apple.kernels.geometry import compute_norm, floor_to_int
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel, kernel
from apple.kernels.memory import create_record, create_record_type
from apple.planners.costmap.inflation_layer import MAX_SQUARED_DISTANCE, InflatedGrid, get_cost
from apple.planners.costmap.metadata import compute_grid_size, convert_to_cells, is_on_grid
from apple.planners.costmap.settings import INSCRIBED, LETHAL

f32: Any = np.float32
NEUTRAL_COST = 50
"""The cost of a step across a free cell."""
PLAN_INFO = create_record_type("detour_cost", "start end")
"""The slice of a plan array in use, and the plan's cost above that of a straight line."""

_UNVISITED = 1.0e10
"""The potential of a cell that the propagation has not reached."""
_COST_MARGIN = 10.0 * NEUTRAL_COST
"""Routes that cost this much more than the best one move the path by less than a millimetre."""
_STEP_COSTS = np.array([int(NEUTRAL_COST + 0.8 * cost) for cost in range(256)], f32)
_MIN_IMPROVEMENTS = (_STEP_COSTS * f32(0.707106781)).astype(f32)
_MIN_IMPROVEMENTS[INSCRIBED:] = math.inf
_QUEUE_CAPACITY = 10_000
_QUEUE_STRIDE = _QUEUE_CAPACITY + 4
_FIELD_INFO = create_record_type(ints="x0 y0 x1 y1 layout_id")


class PotentialField(NamedTuple):
    """A thread's workspace for navfn."""

    potential: Array
    is_queued: Array
    queues: Array
    """The current, next and overflow priority queues. An entry is ``y << 16 | x``."""
    path: Array
    info: Record
    """The box of cells that have a potential, and the layout that ``is_queued`` was built for."""

    @classmethod
    def build(cls, layouts: Sequence[Record]) -> PotentialField:
        """Allocate a workspace that fits any of these costmaps."""
        return cls(
            np.full(compute_grid_size(layouts, 4), _UNVISITED, np.float32),
            np.zeros(compute_grid_size(layouts), np.uint8),
            np.zeros(3 * _QUEUE_STRIDE, np.int32),
            np.zeros((max(layout["max_path_points"] for layout in layouts), 2), np.float32),
            create_record(_FIELD_INFO),
        )


@inline_kernel
def _get_potential(field: PotentialField, cell: int) -> float:
    return field.potential[as_unsigned_index(cell)]


@inline_kernel
def _interpolate_potential(
    field: PotentialField, cell: int, stride: int, step_cost: float
) -> float:
    """Return a cell's potential from those of its four neighbours."""
    horizontal = min(_get_potential(field, cell - 1), _get_potential(field, cell + 1))
    vertical = min(_get_potential(field, cell - stride), _get_potential(field, cell + stride))
    difference = abs(horizontal - vertical)
    ratio = difference / step_cost
    factor = f32(-0.2301 * ratio * ratio + 0.5307 * ratio + 0.7040)
    return min(horizontal, vertical) + step_cost * (f32(1) if difference >= step_cost else factor)


@inline_kernel
def _enqueue_cell(
    grid: InflatedGrid, field: PotentialField, cell: int, entry: int, potential: float, end: int
) -> int:
    """Append a cell to a queue if a neighbour's ``potential`` may lower its own; return the end."""
    can_improve = _get_potential(field, cell) > potential + _MIN_IMPROVEMENTS[get_cost(grid, cell)]
    is_added = can_improve & (field.is_queued[as_unsigned_index(cell)] == 0)
    field.queues[as_unsigned_index(end)] = entry
    field.is_queued[as_unsigned_index(cell)] |= is_added
    return end + is_added


@inline_kernel
def _enqueue_neighbors(
    grid: InflatedGrid, field: PotentialField, entry: int, stride: int, potential: float, end: int
) -> int:
    cell = (entry >> 16) * stride + (entry & 0xFFFF)
    end = _enqueue_cell(grid, field, cell - 1, entry - 1, potential, end)
    end = _enqueue_cell(grid, field, cell + 1, entry + 1, potential, end)
    end = _enqueue_cell(grid, field, cell - stride, entry - 0x10000, potential, end)
    return _enqueue_cell(grid, field, cell + stride, entry + 0x10000, potential, end)


@inline_kernel
def _clear_queued_flags(field: PotentialField, stride: int, start: int, end: int) -> None:
    for i in range(start, end):
        entry = field.queues[as_unsigned_index(i)]
        field.is_queued[as_unsigned_index((entry >> 16) * stride + (entry & 0xFFFF))] = 0


@kernel
def _propagate_potential(
    grid: InflatedGrid,
    metadata: Record,
    x: int,
    y: int,
    goal_x: int,
    goal_y: int,
    max_cost: float,
    field: PotentialField,
) -> bool:
    """Propagate the potential from cell ``(x, y)`` until it reaches the goal.

    A cell through which no route costs less than ``max_cost`` is not expanded. Returns whether any
    cell was pruned in this way.
    """
    stride = metadata.stride
    goal_cell = goal_y * stride + goal_x
    start_cell = y * stride + x
    entry = (y << 16) + x
    field.potential[start_cell] = 0
    current_start = current_end = 0
    next_start = next_end = _QUEUE_STRIDE
    overflow_start = overflow_end = 2 * _QUEUE_STRIDE
    for cell_step, entry_step in ((1, 1), (-1, -1), (-stride, -0x10000), (stride, 0x10000)):
        current_end = _enqueue_cell(
            grid, field, start_cell + cell_step, entry + entry_step, f32(0), current_end
        )
    threshold = f32(LETHAL)
    was_pruned = False
    x0, y0, x1, y1 = x, y, x, y
    for _ in range(metadata.max_iterations):
        _clear_queued_flags(field, stride, current_start, current_end)
        for i in range(current_start, current_end):
            entry = field.queues[as_unsigned_index(i)]
            x, y = entry & 0xFFFF, entry >> 16
            cell = y * stride + x
            step_cost = _STEP_COSTS[get_cost(grid, cell)]
            potential = _interpolate_potential(field, cell, stride, step_cost)
            if potential >= _get_potential(field, cell):
                continue
            field.potential[as_unsigned_index(cell)] = potential
            x0, y0, x1, y1 = min(x0, x), min(y0, y), max(x1, x), max(y1, y)
            squared_distance = (x - goal_x) ** 2 + (y - goal_y) ** 2
            if max(max_cost - potential, 0.0) ** 2 < squared_distance * NEUTRAL_COST**2:
                was_pruned = True
                continue
            is_next = potential < threshold
            start, end = (next_start, next_end) if is_next else (overflow_start, overflow_end)
            if end - start < _QUEUE_CAPACITY:
                end = _enqueue_neighbors(grid, field, entry, stride, potential, end)
            next_end, overflow_end = (end, overflow_end) if is_next else (next_end, end)
        current_start, next_start = next_start, current_start
        current_end, next_end = next_end, next_start
        if current_end == current_start:
            threshold += f32(2 * NEUTRAL_COST)
            current_start, overflow_start = overflow_start, current_start
            current_end, overflow_end = overflow_end, overflow_start
        if current_end == current_start or field.potential[goal_cell] < _UNVISITED:
            break
    _clear_queued_flags(field, stride, current_start, current_end)
    _clear_queued_flags(field, stride, overflow_start, overflow_end)
    field.info.x0, field.info.y0, field.info.x1, field.info.y1 = x0, y0, x1, y1
    return was_pruned


@kernel
def _reset_potential(field: PotentialField, stride: int) -> None:
    box = field.info
    for row in range(box.y0, box.y1 + 1):
        row_start = as_unsigned_index(row * stride + box.x0)
        for cell in range(row_start, as_unsigned_index(row * stride + box.x1 + 1)):
            field.potential[cell] = _UNVISITED


@kernel
def _block_border(field: PotentialField, metadata: Record) -> None:
    """Flag the border cells as permanently queued, so that the potential never enters them."""
    field.info.layout_id = metadata.layout_id
    for y in range(metadata.height):
        for x in range(metadata.stride):
            is_inside = (x > 0) & (x < metadata.width - 1) & (y > 0) & (y < metadata.height - 1)
            field.is_queued[as_unsigned_index(y * metadata.stride + x)] = not is_inside


@inline_kernel
def _compute_descent_direction(
    field: PotentialField, cell: int, stride: int
) -> tuple[float, float]:
    """Return the normalised negative gradient at a visited cell."""
    center = _get_potential(field, cell)
    dx, dy = f32(0), f32(0)
    if _get_potential(field, cell - 1) < _UNVISITED:
        dx += _get_potential(field, cell - 1) - center
    if _get_potential(field, cell + 1) < _UNVISITED:
        dx += center - _get_potential(field, cell + 1)
    if _get_potential(field, cell - stride) < _UNVISITED:
        dy += _get_potential(field, cell - stride) - center
    if _get_potential(field, cell + stride) < _UNVISITED:
        dy += center - _get_potential(field, cell + stride)
    norm = f32(compute_norm(np.float64(dx), np.float64(dy)))
    scale = f32(1) / norm if norm > 0 else f32(0)
    return scale * dx, scale * dy


@inline_kernel
def _lerp(start: float, end: float, fraction: float) -> float:
    return f32((1.0 - fraction) * start + fraction * end)


@inline_kernel
def _round_to_int(value: float) -> int:
    return int(value + math.copysign(0.5, value))


@inline_kernel
def _find_lowest_neighbor(potential: Array, x: int, y: int, stride: int) -> tuple[int, int]:
    best_x, best_y = x, y
    lowest = np.trunc(potential[y * stride + x])
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            if potential[row * stride + column] < lowest:
                best_x, best_y = column, row
                lowest = np.trunc(potential[row * stride + column])
    return best_x, best_y


@kernel
def _extract_path(
    metadata: Record, x: int, y: int, start_x: int, start_y: int, field: PotentialField
) -> int:
    """Descend from cell ``(x, y)`` to the start into ``field.path``; return the point count."""
    potential = field.potential
    path = field.path
    stride = metadata.stride
    dx, dy = f32(0), f32(0)
    for i in range(metadata.max_path_points):
        cell = y * stride + x
        if potential[cell + _round_to_int(dx) + stride * _round_to_int(dy)] < NEUTRAL_COST:
            path[i, 0], path[i, 1] = start_x, start_y
            return i + 1
        if y < 1 or y >= metadata.height - 1:
            return i
        path[i, 0], path[i, 1] = f32(x) + dx, f32(y) + dy
        # An oscillating path, or an unvisited neighbour, makes the gradient unusable.
        use_grid_step = i > 1 and path[i, 0] == path[i - 2, 0] and path[i, 1] == path[i - 2, 1]
        for j in range(cell - stride, cell + stride + 1, stride):
            use_grid_step |= max(potential[j - 1], potential[j], potential[j + 1]) >= _UNVISITED
        if use_grid_step:
            x, y = _find_lowest_neighbor(potential, x, y, stride)
            dx, dy = f32(0), f32(0)
            if potential[y * stride + x] >= _UNVISITED:
                return i + 1
            continue
        x00, y00 = _compute_descent_direction(field, cell, stride)
        x10, y10 = _compute_descent_direction(field, cell + 1, stride)
        x01, y01 = _compute_descent_direction(field, cell + stride, stride)
        x11, y11 = _compute_descent_direction(field, cell + stride + 1, stride)
        step_x = _lerp(_lerp(x00, x10, dx), _lerp(x01, x11, dx), dy)
        step_y = _lerp(_lerp(y00, y10, dx), _lerp(y01, y11, dx), dy)
        if step_x == 0 and step_y == 0:
            return i + 1
        scale = f32(0.5) / f32(compute_norm(np.float64(step_x), np.float64(step_y)))
        dx, dy = dx + step_x * scale, dy + step_y * scale
        carry_x, carry_y = int(dx > 1) - int(dx < -1), int(dy > 1) - int(dy < -1)
        x, y = x + carry_x, y + carry_y
        dx, dy = dx - f32(carry_x), dy - f32(carry_y)
    return metadata.max_path_points


@kernel
def find_plan(
    grid: InflatedGrid,
    metadata: Record,
    pose: Record,
    goal: Record,
    field: PotentialField,
    plan: Array,
    plan_info: Record,
) -> bool:
    """Plan from ``pose`` to ``goal`` over an inflated global grid; return whether a plan exists.

    On success ``plan[: plan_info.end]`` holds points in odom, and ``plan_info.detour_cost`` sizes
    the next search. On failure both are unchanged.
    """
    x, y = convert_to_cells(metadata, pose.x, pose.y)
    goal_x, goal_y = convert_to_cells(metadata, goal.x, goal.y)
    is_start_inside = 1 <= x < metadata.width - 1 and 1 <= y < metadata.height - 1
    if not (is_start_inside and is_on_grid(metadata, goal_x, goal_y)):
        return False
    column, row = floor_to_int(x), floor_to_int(y)
    goal_column, goal_row = floor_to_int(goal_x), floor_to_int(goal_y)
    start_cell = row * metadata.stride + column
    goal_cell = goal_row * metadata.stride + goal_column
    if get_cost(grid, goal_cell) >= INSCRIBED and goal_cell != start_cell:
        return False
    if field.info.layout_id != metadata.layout_id:
        _block_border(field, metadata)
    start_squared_distance = grid.squared_distances[start_cell]
    grid.squared_distances[start_cell] = MAX_SQUARED_DISTANCE
    direct_cost = NEUTRAL_COST * compute_norm(goal_x - x, goal_y - y)
    max_cost = direct_cost + max(plan_info.detour_cost, 0.0) + 1.4 * _COST_MARGIN
    while True:
        was_pruned = _propagate_potential(
            grid, metadata, column, row, goal_column, goal_row, max_cost, field
        )
        cost = field.potential[goal_cell]
        if not was_pruned or cost + _COST_MARGIN <= max_cost:
            break
        if cost < _UNVISITED:
            max_cost = cost + _COST_MARGIN
        else:
            max_cost = direct_cost + 4 * (max_cost - direct_cost)
        _reset_potential(field, metadata.stride)
    if cost < _UNVISITED:
        point_count = _extract_path(metadata, goal_column, goal_row, column, row, field)
        for i in range(point_count):
            path_index = point_count - 1 - i
            plan[i, 0] = metadata.origin_x + field.path[path_index, 0] * metadata.resolution
            plan[i, 1] = metadata.origin_y + field.path[path_index, 1] * metadata.resolution
        plan[point_count, 0], plan[point_count, 1] = goal.x, goal.y
        plan_info.start, plan_info.end = 0, point_count + 1
        plan_info.detour_cost = cost - direct_cost
    _reset_potential(field, metadata.stride)
    grid.squared_distances[start_cell] = start_squared_distance
    return cost < _UNVISITED
