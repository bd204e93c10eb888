"""costmap_2d's obstacle layer, stored as a list of lethal cells.

The real layer traces every beam to clear it. Only lethal cells can be cleared, so here each old
cell that the new scan does not mark again is tested against the few beams that pass near it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from apple.kernels.beams import (
    BEAM_LANES,
    LidarGeometry,
    X,
    Y,
    allocate_targets,
    find_beam_blocks,
    get_block_starts,
)
from apple.kernels.geometry import compute_norm, floor_to_int, sincos
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel, kernel
from apple.kernels.memory import allocate_aligned
from apple.kernels.simd import (
    absolute,
    broadcast_like,
    find_lowest_bit,
    floor,
    load,
    pack_mask,
    sqrt,
    store,
    where,
)
from apple.planners.costmap.footprint import Footprint, rasterize_footprint
from apple.planners.costmap.metadata import compute_grid_size, convert_to_cells, is_on_grid

MAX_LETHAL_CELLS = 1 << 17
"""Capacity of one costmap's list of lethal cells."""
_MAX_LINE_OFFSET = 1.22
"""No cell of a beam's line has its centre further from the beam: sqrt(1/2) + 1/2 cells."""
_MIN_CELLS_TO_PARTITION = 2048
_REPARTITION_DISTANCE = 1.0
"""Metres that a robot may move before its lethal cells are partitioned again."""
_NO_HIT = 1e6


class RaytraceWorkspace(NamedTuple):
    """A thread's workspace for converting a scan into lethal cells."""

    lines: Array
    """Per beam, the line that it clears (see :func:`_trace_beams`)."""
    hits: Array
    """Per beam, the cell ``(x, y)`` that it marks."""
    is_marked: Array
    """A grid that is all zeros between uses."""
    cells: Array
    row_ranges: Array
    """Lowest and highest row of the footprint in each column that it covers."""
    targets: Array

    @classmethod
    def build(cls, lidar: LidarGeometry, layouts: Sequence[Record]) -> RaytraceWorkspace:
        """Allocate a workspace that fits any of these costmaps."""
        beam_count = lidar.directions.shape[1]
        return cls(
            allocate_aligned((6, beam_count), np.float32),
            allocate_aligned((2, beam_count + BEAM_LANES), np.float32),
            np.zeros(compute_grid_size(layouts), np.uint8),
            np.zeros((MAX_LETHAL_CELLS + beam_count + BEAM_LANES, 2), np.int16),
            np.zeros((max(layout["width"] for layout in layouts), 2), np.int32),
            allocate_targets(),
        )


@kernel
def crop_lethal_cells(
    metadata: Record, lethal_cells: Array, x0: int, y0: int, x1: int, y1: int
) -> None:
    """Remove the lethal cells outside a box, both corners included."""
    kept_count = 0
    for i in range(metadata.lethal_count):
        x, y = lethal_cells[i, 0], lethal_cells[i, 1]
        lethal_cells[as_unsigned_index(kept_count), 0] = x
        lethal_cells[as_unsigned_index(kept_count), 1] = y
        kept_count += (x >= x0) & (x <= x1) & (y >= y0) & (y <= y1)
    metadata.lethal_count = kept_count
    metadata.distant_count = 0


@kernel
def partition_lethal_cells(
    metadata: Record, lethal_cells: Array, pose: Record, update_range: float
) -> None:
    """Move the cells that no update within ``update_range`` metres can change to the list's front.

    Updates skip them, and so cost no more at the end of a long route than at its start.
    """
    x, y = convert_to_cells(metadata, pose.x, pose.y)
    margin = _REPARTITION_DISTANCE / metadata.resolution
    displacement = compute_norm(x - metadata.partition_x, y - metadata.partition_y)
    if metadata.distant_count and displacement < margin:
        return
    radius = update_range / metadata.resolution + margin + 6
    if metadata.lethal_count > MAX_LETHAL_CELLS - _MIN_CELLS_TO_PARTITION:
        x0, y0 = floor_to_int(x - radius), floor_to_int(y - radius)
        x1, y1 = floor_to_int(x + radius), floor_to_int(y + radius)
        crop_lethal_cells(metadata, lethal_cells, x0, y0, x1, y1)
    metadata.partition_x, metadata.partition_y = x, y
    metadata.distant_count = 0
    if metadata.lethal_count <= _MIN_CELLS_TO_PARTITION:
        return
    for i in range(metadata.lethal_count):
        if (lethal_cells[i, 0] - x) ** 2 + (lethal_cells[i, 1] - y) ** 2 > radius * radius:
            j = metadata.distant_count
            for k in range(2):
                lethal_cells[i, k], lethal_cells[j, k] = lethal_cells[j, k], lethal_cells[i, k]
            metadata.distant_count += 1


@kernel
def shift_rolling_window(metadata: Record, lethal_cells: Array, pose: Record) -> None:
    """Centre a rolling costmap on the robot, moving it by whole cells rounded toward zero."""
    resolution = metadata.resolution
    dx = int((pose.x - metadata.width * resolution / 2 - metadata.origin_x) / resolution)
    dy = int((pose.y - metadata.height * resolution / 2 - metadata.origin_y) / resolution)
    if dx or dy:
        metadata.origin_x += dx * resolution
        metadata.origin_y += dy * resolution
        x1, y1 = dx + metadata.width - 1, dy + metadata.height - 1
        crop_lethal_cells(metadata, lethal_cells, dx, dy, x1, y1)
        for i in range(metadata.lethal_count):
            lethal_cells[i, 0] -= dx
            lethal_cells[i, 1] -= dy


@kernel
def _trace_beams(
    metadata: Record,
    x: float,
    y: float,
    yaw: float,
    ranges: Array,
    lidar: LidarGeometry,
    config: Record,
    workspace: RaytraceWorkspace,
) -> None:
    """Find the cell that each beam marks and the line that it clears, from a sensor at ``(x, y)``.

    Both are relative to the sensor's cell. A cell ``c`` is on a Bresenham line if its step
    ``c . major`` is between 0 and ``steps`` and its error ``floor(length / 2) + c . normal`` is in
    ``[0, length)``. The rows of ``workspace.lines`` are major (2), normal (2), steps and length.
    """
    lines = workspace.lines
    beam_count = len(ranges)
    max_range = lidar.config.max_range
    sine, cosine = sincos(yaw)
    scale = 1 / metadata.resolution
    raytrace_cells = -floor_to_int(-config.raytrace_range / metadata.resolution)
    no_return_range = max_range * 0.9999 if config.inf_is_valid else math.inf
    for beam in range(0, beam_count, BEAM_LANES):
        measured = load(ranges, beam, BEAM_LANES)
        traced = min(measured, no_return_range)
        forward = load(lidar.directions, beam, BEAM_LANES) * traced * scale
        left = load(lidar.directions, beam_count + beam, BEAM_LANES) * traced * scale
        dx, dy = forward * cosine - left * sine, forward * sine + left * cosine
        # Clip to the map, which ends a millimetre short of its far edges.
        margin = 0.001 * scale
        inside_x = where(dx < 0.0, x - 1e-4, metadata.width - margin - x) / absolute(dx)
        inside_y = where(dy < 0.0, y - 1e-4, metadata.height - margin - y) / absolute(dy)
        fraction = min(min(inside_x, inside_y), 1.0)
        end_x = floor(dx * fraction + (x - floor_to_int(x)))
        end_y = floor(dy * fraction + (y - floor_to_int(y)))
        is_hit = (measured < config.obstacle_range) & (fraction >= 1.0)
        store(workspace.hits, 1 + beam, where(is_hit, end_x, _NO_HIT))
        store(workspace.hits, workspace.hits.shape[1] + 1 + beam, where(is_hit, end_y, _NO_HIT))

        length = max(absolute(end_x), absolute(end_y))
        is_x_major = absolute(end_x) >= absolute(end_y)
        sign_x, sign_y = where(end_x < 0.0, -1.0, 1.0), where(end_y < 0.0, -1.0, 1.0)
        normal_sign = where(is_x_major, 1.0, -1.0) * sign_x * sign_y
        # The epsilon restores integers that float32 rounds down.
        steps = floor(length * raytrace_cells / sqrt(end_x * end_x + end_y * end_y) + 1e-5)
        store(lines, beam, where(is_x_major, sign_x, 0.0))
        store(lines, beam_count + beam, where(is_x_major, 0.0, sign_y))
        store(lines, 2 * beam_count + beam, end_y * normal_sign)
        store(lines, 3 * beam_count + beam, 0.0 - end_x * normal_sign)
        store(lines, 4 * beam_count + beam, where(traced < max_range, min(steps, length), -1.0))
        store(lines, 5 * beam_count + beam, length)


@inline_kernel
def _is_on_any_line(lines: Array, targets: Array, lane: int) -> bool:
    """Return whether a beam's line passes through the cell in one lane of ``targets``."""
    x, y = targets[0, as_unsigned_index(lane)], targets[1, as_unsigned_index(lane)]
    beam_count = lines.shape[1]
    mask = 0
    for beam in get_block_starts(targets, lane):
        step = load(lines, beam, BEAM_LANES) * x + load(lines, beam_count + beam, BEAM_LANES) * y
        length = load(lines, 5 * beam_count + beam, BEAM_LANES)
        error = floor(length * 0.5) + load(lines, 2 * beam_count + beam, BEAM_LANES) * x
        error = error + load(lines, 3 * beam_count + beam, BEAM_LANES) * y
        in_range = (step >= 0.0) & (step <= load(lines, 4 * beam_count + beam, BEAM_LANES))
        mask |= pack_mask(in_range & (error >= 0.0) & (error < length))
    return mask != 0


@inline_kernel
def _list_hit_cells(metadata: Record, x: int, y: int, workspace: RaytraceWorkspace) -> int:
    """List the cells that the scan marks, from a sensor in cell ``(x, y)``; return their count."""
    hits = workspace.hits
    row_length = hits.shape[1]
    cell_count = 0
    hits[0, 0] = _NO_HIT
    for beam in range(1, workspace.lines.shape[1], BEAM_LANES):
        hit_x, hit_y = load(hits, beam, BEAM_LANES), load(hits, row_length + beam, BEAM_LANES)
        differs = hit_x != load(hits, beam - 1, BEAM_LANES)
        differs = differs | (hit_y != load(hits, row_length + beam - 1, BEAM_LANES))
        mask = pack_mask(differs & (hit_x < _NO_HIT))
        while mask:
            i = as_unsigned_index(beam + find_lowest_bit(mask))
            column, row = x + int(hits[0, i]), y + int(hits[1, i])
            cell_index = as_unsigned_index(row * metadata.stride + column)
            workspace.cells[as_unsigned_index(cell_count), 0] = column
            workspace.cells[as_unsigned_index(cell_count), 1] = row
            cell_count += 1 - workspace.is_marked[cell_index]
            workspace.is_marked[cell_index] = 1
            mask &= mask - 1
    return cell_count


@inline_kernel
def _append_old_cells(
    metadata: Record, lethal_cells: Array, hit_count: int, workspace: RaytraceWorkspace
) -> int:
    """Append the old lethal cells that are not among the hit cells; return the total count."""
    cells = workspace.cells
    cell_count = hit_count
    for i in range(metadata.distant_count, metadata.lethal_count):
        x, y = lethal_cells[as_unsigned_index(i), 0], lethal_cells[as_unsigned_index(i), 1]
        cells[as_unsigned_index(cell_count), 0] = x
        cells[as_unsigned_index(cell_count), 1] = y
        cell_count += 1 - workspace.is_marked[as_unsigned_index(y * metadata.stride + x)]
    for i in range(hit_count):
        workspace.is_marked[as_unsigned_index(cells[i, 1] * metadata.stride + cells[i, 0])] = 0
    return cell_count


@inline_kernel
def _flag_cleared_cells(
    x: float,
    y: float,
    yaw: float,
    radius: float,
    start: int,
    end: int,
    lidar: LidarGeometry,
    workspace: RaytraceWorkspace,
) -> None:
    """Set x to -1 in those of ``workspace.cells[start:end]`` that a beam clears."""
    cells = workspace.cells
    targets = workspace.targets
    sine, cosine = sincos(yaw)
    for first in range(start, end, BEAM_LANES):
        for lane in range(BEAM_LANES):
            targets[0, lane] = cells[as_unsigned_index(first + lane), 0] - floor_to_int(x)
            targets[1, lane] = cells[as_unsigned_index(first + lane), 1] - floor_to_int(y)
        dx = load(targets, X, BEAM_LANES) + (floor_to_int(x) + 0.5 - x)
        dy = load(targets, Y, BEAM_LANES) + (floor_to_int(y) + 0.5 - y)
        mask = pack_mask(dx * dx + dy * dy < radius * radius)
        mask &= (1 << min(end - first, BEAM_LANES)) - 1
        if mask:
            forward, left = dx * cosine + dy * sine, dy * cosine - dx * sine
            line_offset = broadcast_like(dx, _MAX_LINE_OFFSET)
            mask &= find_beam_blocks(forward, left, line_offset, lidar.config, targets)
        while mask:
            lane = find_lowest_bit(mask)
            is_cleared = _is_on_any_line(workspace.lines, targets, lane)
            cells[as_unsigned_index(first + lane), 0] |= -int(is_cleared)
            mask &= mask - 1


@kernel
def update_lethal_cells(
    metadata: Record,
    lethal_cells: Array,
    pose: Record,
    ranges: Array,
    lidar: LidarGeometry,
    footprint: Footprint,
    config: Record,
    workspace: RaytraceWorkspace,
) -> None:
    """Clear along the beams, mark their returns, then clear the footprint.

    ``pose`` is in odom. ``config`` has ``obstacle_range``, ``raytrace_range`` and ``inf_is_valid``.
    """
    sine, cosine = sincos(pose.yaw)
    offset = lidar.config.offset
    x, y = convert_to_cells(metadata, pose.x + offset * cosine, pose.y + offset * sine)
    if not is_on_grid(metadata, x, y):
        return
    _trace_beams(metadata, x, y, pose.yaw, ranges, lidar, config, workspace)
    hit_count = _list_hit_cells(metadata, floor_to_int(x), floor_to_int(y), workspace)
    cell_count = _append_old_cells(metadata, lethal_cells, hit_count, workspace)
    clear_radius = config.raytrace_range / metadata.resolution + 3
    _flag_cleared_cells(x, y, pose.yaw, clear_radius, hit_count, cell_count, lidar, workspace)
    row_ranges = workspace.row_ranges
    first_column, last_column = rasterize_footprint(metadata, footprint, pose, row_ranges)
    kept_count = metadata.distant_count
    for i in range(min(cell_count, len(lethal_cells) - metadata.distant_count)):
        column, row = workspace.cells[i, 0], workspace.cells[i, 1]
        lethal_cells[as_unsigned_index(kept_count), 0] = column
        lethal_cells[as_unsigned_index(kept_count), 1] = row
        range_index = as_unsigned_index(max(column, 0))
        is_under_robot = (
            (column >= first_column)
            & (column <= last_column)
            & (row >= row_ranges[range_index, 0])
            & (row <= row_ranges[range_index, 1])
        )
        kept_count += (column >= 0) & ~is_under_robot
    metadata.lethal_count = kept_count
