"""The lidar: each circle or wall is intersected with only the beams that it can cover.

Groups of shapes are visited nearest first, and skipped if their beams already end before them.
"""

import math

from apple.kernels.beams import (
    BEAM_LANES,
    FIRST_BLOCK,
    HALF_X,
    HALF_Y,
    LAST_BLOCK,
    MIN_DISTANCE,
    RADIUS,
    X,
    Y,
    find_beam_blocks,
    get_block_starts,
    get_target_value,
)
from apple.kernels.geometry import sincos
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel, kernel
from apple.kernels.random import draw_noise_index
from apple.kernels.simd import (
    absolute,
    broadcast_like,
    find_lowest_bit,
    load,
    pack_mask,
    sqrt,
    store,
    where,
)
from apple.sim.obstacle_tree import CIRCLES, GROUPS, WALLS, ObstacleTree
from apple.sim.state import RobotModel
from apple.sim.workspace import ThreadWorkspace

_WALL_END_TOLERANCE = 2e-4
"""Metres by which a beam may miss a wall's end, so that rounding lets none through a corner."""


@inline_kernel
def _intersect_circle(targets: Array, lane: int, directions: Array, ranges: Array) -> None:
    x, y = get_target_value(targets, X, lane), get_target_value(targets, Y, lane)
    radius = get_target_value(targets, RADIUS, lane)
    for beam in get_block_starts(targets, lane):
        cosine = load(directions, beam, BEAM_LANES)
        sine = load(directions, len(ranges) + beam, BEAM_LANES)
        lateral = cosine * y - sine * x
        # A miss takes the root of a negative number, and NaN fails both comparisons below.
        distance = cosine * x + sine * y - sqrt(radius * radius - lateral * lateral)
        previous = load(ranges, beam, BEAM_LANES)
        store(ranges, beam, where((distance > 0.0) & (distance < previous), distance, previous))


@inline_kernel
def _intersect_wall(targets: Array, lane: int, directions: Array, ranges: Array) -> None:
    x, y = get_target_value(targets, X, lane), get_target_value(targets, Y, lane)
    min_distance = get_target_value(targets, MIN_DISTANCE, lane)
    half_x = get_target_value(targets, HALF_X, lane)
    half_y = get_target_value(targets, HALF_Y, lane)
    for beam in get_block_starts(targets, lane):
        cosine = load(directions, beam, BEAM_LANES)
        sine = load(directions, len(ranges) + beam, BEAM_LANES)
        half_width = cosine * half_y - sine * half_x
        distance = broadcast_like(half_width, x * half_y - y * half_x) / half_width
        distance = max(distance, min_distance)
        lateral = absolute(cosine * y - sine * x)
        is_hit = (half_width > 0.0) & (lateral <= half_width + _WALL_END_TOLERANCE)
        previous = load(ranges, beam, BEAM_LANES)
        store(ranges, beam, where(is_hit & (distance < previous), distance, previous))


@inline_kernel
def _insert_group(
    group_stack: Array, start: int, end: int, block: float, targets: Array, lane: int
) -> None:
    """Insert a group into ``group_stack[start:end]``, which is sorted with the nearest last."""
    min_distance = get_target_value(targets, MIN_DISTANCE, lane)
    i = end
    while i > start and group_stack[as_unsigned_index(i - 1), 1] < min_distance:
        for field in range(4):
            group_stack[as_unsigned_index(i), field] = group_stack[as_unsigned_index(i - 1), field]
        i -= 1
    group_stack[as_unsigned_index(i), 0] = block
    group_stack[as_unsigned_index(i), 1] = min_distance
    group_stack[as_unsigned_index(i), 2] = get_target_value(targets, FIRST_BLOCK, lane)
    group_stack[as_unsigned_index(i), 3] = get_target_value(targets, LAST_BLOCK, lane)


@inline_kernel
def _pop_visible_group(group_stack: Array, stack_size: int, ranges: Array) -> tuple[int, int]:
    """Pop groups until one is not occluded. Return its block, or -1, and the new stack size."""
    while stack_size:
        stack_size -= 1
        top = as_unsigned_index(stack_size)
        for beam_block in range(int(group_stack[top, 2]), int(group_stack[top, 3]) + 1):
            if pack_mask(load(ranges, beam_block * BEAM_LANES, BEAM_LANES) > group_stack[top, 1]):
                return int(group_stack[top, 0]), stack_size
    return -1, 0


@inline_kernel
def _extrapolate_backward(pose: Record, seconds: float, output_pose: Record) -> None:
    sine, cosine = sincos(pose.yaw - pose.w * seconds / 2)
    output_pose.x = pose.x - pose.v * seconds * cosine
    output_pose.y = pose.y - pose.v * seconds * sine
    output_pose.yaw = pose.yaw - pose.w * seconds


@kernel
def cast_scan(
    state: Record,
    tree: ObstacleTree,
    model: RobotModel,
    workspace: ThreadWorkspace,
    output_ranges: Array,
) -> None:
    """Compute the scan from the robot's true pose ``costmap_age`` seconds ago.

    ``output_ranges`` is in metres, from right to left, with infinity where nothing is in range.
    """
    config, directions = model.lidar
    pose = state.scan_truth
    root = state.tree_root
    table = tree.table
    row_length = table.shape[1]
    targets = workspace.targets
    group_stack = workspace.group_stack
    _extrapolate_backward(state.truth, state.noise_model.costmap_age, pose)
    _extrapolate_backward(state.odom, state.noise_model.costmap_age, state.scan_odom)
    sine, cosine = sincos(pose.yaw)
    for beam in range(len(output_ranges)):
        output_ranges[beam] = math.inf
    sensor_x = pose.x + config.offset * cosine - root.anchor_x
    sensor_y = pose.y + config.offset * sine - root.anchor_y
    for root_block in range(root.first_block, root.visible_end):
        block = root_block
        stack_size = 0
        while block >= 0:
            start = block * BEAM_LANES
            block_type = tree.block_types[as_unsigned_index(block)]
            dx = load(table, start, BEAM_LANES) - sensor_x
            dy = load(table, row_length + start, BEAM_LANES) - sensor_y
            radius = load(table, 2 * row_length + start, BEAM_LANES)
            x, y = dx * cosine + dy * sine, dy * cosine - dx * sine
            store(targets, X, x)
            store(targets, Y, y)
            store(targets, RADIUS, radius)
            max_distance = radius + config.max_range
            squared_distance = x * x + y * y
            mask = find_beam_blocks(x, y, radius, config, targets)
            mask &= pack_mask(squared_distance < max_distance * max_distance)
            if block_type != CIRCLES:
                store(targets, MIN_DISTANCE, sqrt(squared_distance) - radius)
            if block_type == WALLS:
                half_x = load(table, 3 * row_length + start, BEAM_LANES)
                half_y = load(table, 4 * row_length + start, BEAM_LANES)
                store(targets, HALF_X, half_x * cosine + half_y * sine)
                store(targets, HALF_Y, half_y * cosine - half_x * sine)
                mask &= pack_mask(dx * half_y > dy * half_x)  # Back-face culling.
            first_sibling = stack_size
            while mask:
                lane = find_lowest_bit(mask)
                if block_type == GROUPS:
                    child_block = table[3, as_unsigned_index(start + lane)]
                    _insert_group(
                        group_stack, first_sibling, stack_size, child_block, targets, lane
                    )
                    stack_size += 1
                elif block_type == WALLS:
                    _intersect_wall(targets, lane, directions, output_ranges)
                else:
                    _intersect_circle(targets, lane, directions, output_ranges)
                mask &= mask - 1
            block, stack_size = _pop_visible_group(group_stack, stack_size, output_ranges)
    noise_start = draw_noise_index(state.generator)
    for beam in range(0, len(output_ranges), BEAM_LANES):
        noise = load(model.noise_table, noise_start + beam, BEAM_LANES)
        measured = load(output_ranges, beam, BEAM_LANES) + noise * state.noise_model.range_noise
        is_valid = (measured >= config.min_range) & (measured < config.max_range)
        store(output_ranges, beam, where(is_valid, measured, math.inf))
