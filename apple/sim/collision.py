"""The distance between the robot's body and the obstacles near it."""

import math

from apple.kernels.beams import BEAM_LANES
from apple.kernels.geometry import clip, compute_norm, sincos
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel, kernel
from apple.kernels.simd import find_lowest_bit, load, pack_mask
from apple.sim.obstacle_tree import GROUPS, ObstacleTree
from apple.sim.state import RobotModel
from apple.sim.workspace import ThreadWorkspace

_MAX_CLEARANCE = 1.0
"""Metres beyond which clearance is not measured."""


@kernel
def find_nearby_shapes(
    state: Record, tree: ObstacleTree, radius: float, workspace: ThreadWorkspace
) -> int:
    """List the shapes that may be within ``radius`` of the robot's centre; return their count."""
    root = state.tree_root
    table = tree.table
    row_length = table.shape[1]
    shapes = workspace.nearby_shapes
    shape_count = 0
    for root_block in range(root.first_block, root.end_block):
        block = root_block
        stack_size = 0
        while block >= 0:
            start = block * BEAM_LANES
            dx = load(table, start, BEAM_LANES) - (state.truth.x - root.anchor_x)
            dy = load(table, row_length + start, BEAM_LANES) - (state.truth.y - root.anchor_y)
            max_distance = load(table, 2 * row_length + start, BEAM_LANES) + radius
            mask = pack_mask(dx * dx + dy * dy < max_distance * max_distance)
            while mask:
                column = as_unsigned_index(start + find_lowest_bit(mask))
                if tree.block_types[as_unsigned_index(block)] == GROUPS:
                    workspace.group_stack[as_unsigned_index(stack_size), 0] = table[3, column]
                    stack_size += 1
                else:
                    for field in range(5):
                        shapes[as_unsigned_index(shape_count), field] = table[field, column]
                    shapes[as_unsigned_index(shape_count), 0] += root.anchor_x
                    shapes[as_unsigned_index(shape_count), 1] += root.anchor_y
                    shape_count += 1
                mask &= mask - 1
            block = -1
            if stack_size:
                stack_size -= 1
                block = int(workspace.group_stack[as_unsigned_index(stack_size), 0])
    return shape_count


@inline_kernel
def _compute_segment_distance(x: float, y: float, half_x: float, half_y: float) -> float:
    """Return the squared distance from a point to the segment from ``-half`` to ``half``."""
    fraction = clip((x * half_x + y * half_y) / max(half_x**2 + half_y**2, 1e-30), -1.0, 1.0)
    return (x - fraction * half_x) ** 2 + (y - fraction * half_y) ** 2


@inline_kernel
def _do_segments_intersect(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> bool:
    """Test two segments, given the offset between their centres and their half vectors."""
    cross = abs(ax * by - ay * bx)
    return cross > 0 and abs(x * ay - y * ax) <= cross and abs(x * by - y * bx) <= cross


@kernel
def _compute_polygon_distance(
    edges: Array, x: float, y: float, half_x: float, half_y: float
) -> float:
    """Return the squared distance from polygons to a segment, or a point, centred on ``(x, y)``."""
    squared = math.inf
    winding_number = 0
    for i in range(len(edges)):
        x0, y0, x1, y1 = edges[i, 0], edges[i, 1], edges[i, 2], edges[i, 3]
        dx, dy = x - (x0 + x1) / 2, y - (y0 + y1) / 2
        edge_x, edge_y = (x1 - x0) / 2, (y1 - y0) / 2
        if _do_segments_intersect(dx, dy, half_x, half_y, edge_x, edge_y):
            return 0.0
        squared = min(squared, _compute_segment_distance(x0 - x, y0 - y, half_x, half_y))
        squared = min(squared, _compute_segment_distance(dx - half_x, dy - half_y, edge_x, edge_y))
        squared = min(squared, _compute_segment_distance(dx + half_x, dy + half_y, edge_x, edge_y))
        if (y0 <= y) != (y1 <= y) and (edge_x * dy > edge_y * dx) == (edge_y > 0):
            winding_number += 1 if edge_y > 0 else -1
    return 0.0 if winding_number else squared


@kernel
def compute_clearance(
    pose: Record, model: RobotModel, shapes: Array, shape_count: int, max_distance: float
) -> float:
    """Return the metres between the body and the nearest shape, up to ``max_distance``."""
    sine, cosine = sincos(pose.yaw)
    boxes = model.body_boxes
    clearance = max_distance
    for i in range(shape_count):
        dx, dy = shapes[i, 0] - pose.x, shapes[i, 1] - pose.y
        half_x, half_y = shapes[i, 3], shapes[i, 4]
        x, y = cosine * dx + sine * dy, cosine * dy - sine * dx
        is_wall = half_x != 0 or half_y != 0
        radius = 0.0 if is_wall else shapes[i, 2]
        search_radius = model.config.body_radius + radius + clearance
        squared = math.inf
        if len(boxes) and not is_wall:
            for box in range(len(boxes)):
                gap_x = max(abs(x - boxes[box, 0]) - boxes[box, 2] / 2, 0.0)
                gap_y = max(abs(y - boxes[box, 1]) - boxes[box, 3] / 2, 0.0)
                squared = min(squared, gap_x * gap_x + gap_y * gap_y)
        elif _compute_segment_distance(dx, dy, half_x, half_y) < search_radius**2:
            half_x, half_y = cosine * half_x + sine * half_y, cosine * half_y - sine * half_x
            squared = _compute_polygon_distance(model.body_edges, x, y, half_x, half_y)
        clearance = min(clearance, math.sqrt(squared) - radius)
    return clearance


@kernel
def update_clearance(
    state: Record, tree: ObstacleTree, model: RobotModel, workspace: ThreadWorkspace
) -> None:
    """Store the metres between the body and the nearest obstacle, up to ``_MAX_CLEARANCE``."""
    radius = model.config.body_radius + _MAX_CLEARANCE
    shape_count = find_nearby_shapes(state, tree, radius, workspace)
    shapes = workspace.nearby_shapes
    clearance = compute_clearance(state.truth, model, shapes, shape_count, _MAX_CLEARANCE)
    state.clearance = max(clearance, 0.0)


@kernel
def is_goal_visible(state: Record, tree: ObstacleTree, workspace: ThreadWorkspace) -> bool:
    """Return whether no wall lies between the robot and its goal. Circles do not count."""
    truth = state.truth
    shapes = workspace.nearby_shapes
    half_x, half_y = (state.goal_x - truth.x) / 2, (state.goal_y - truth.y) / 2
    for i in range(find_nearby_shapes(state, tree, 2 * compute_norm(half_x, half_y), workspace)):
        x, y = shapes[i, 0] - truth.x - half_x, shapes[i, 1] - truth.y - half_y
        if _do_segments_intersect(x, y, half_x, half_y, shapes[i, 3], shapes[i, 4]):
            return False
    return True
