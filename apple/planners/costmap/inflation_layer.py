"""costmap_2d's inflation layer: exact distances to the nearest lethal cell, and a cost table.

The distance transform runs along each row, then across rows, 32 cells at a time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from apple.kernels.geometry import floor_to_int
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel, kernel
from apple.kernels.memory import allocate_aligned, create_record, create_record_type
from apple.kernels.simd import broadcast_like, load, store
from apple.planners.costmap.metadata import BOX, compute_grid_size
from apple.planners.costmap.settings import INSCRIBED, LETHAL, MAX_INFLATION_CELLS

GRID_LANES = 32
MAX_SQUARED_DISTANCE = MAX_INFLATION_CELLS**2 + 1
"""The squared distance of a cell with no lethal cell in range."""

_GRID_INFO = create_record_type(
    "cost_scaling_factor", "radius_cells inscribed_squared_distance layout_id", dirty_box=BOX
)
_SQUARES_CENTER = MAX_INFLATION_CELLS + GRID_LANES
_SQUARES = (np.arange(-_SQUARES_CENTER, _SQUARES_CENTER + 1) ** 2).astype(np.uint16)
_MAX_RASTER_ERROR = 2.0
"""Cells by which rasterisation can move an outline away from its centre's cell."""


class InflatedGrid(NamedTuple):
    """A thread's workspace for one inflated costmap, rebuilt from a robot's lethal cells."""

    squared_distances: Array
    """For each cell, the squared distance in cells to the nearest lethal one, if within range."""
    costs: Array
    """The cost for each squared distance."""
    safe_squared_distances: Array
    """For each cost, the squared distance from which no outline around a cell can cost more."""
    info: Record
    """The settings that the tables were built for, and the box of cells last written."""
    row_distances: Array
    """Squared distances along each row alone, stored in strips ``GRID_LANES`` cells wide."""

    @classmethod
    def build(cls, layouts: Sequence[Record]) -> InflatedGrid:
        """Allocate a grid that fits any of these costmaps."""
        return cls(
            allocate_aligned(compute_grid_size(layouts, 3), np.uint16),
            np.zeros(MAX_SQUARED_DISTANCE + 1, np.uint8),
            np.zeros(256, np.int32),
            create_record(_GRID_INFO),
            allocate_aligned(compute_grid_size(layouts, 4 * MAX_INFLATION_CELLS), np.uint16),
        )


@inline_kernel
def get_radius_cells(metadata: Record) -> int:
    """Return the inflation radius in whole cells. The radius has no other effect."""
    return min(-floor_to_int(-metadata.inflation_radius / metadata.resolution), MAX_INFLATION_CELLS)


@inline_kernel
def get_cost(grid: InflatedGrid, cell_index: int) -> int:
    """Return a cell's cost."""
    return grid.costs[grid.squared_distances[as_unsigned_index(cell_index)]]


@kernel
def _build_cost_tables(
    grid: InflatedGrid, metadata: Record, inscribed_radius: float, outline_cells: float
) -> None:
    """Fill the tables, for outlines that lie within ``outline_cells`` of their centre."""
    info = grid.info
    radius = get_radius_cells(metadata)
    for squared in range(radius**2 + 1, info.radius_cells**2 + 1):
        grid.costs[squared] = 0
    info.radius_cells = radius
    info.cost_scaling_factor = metadata.cost_scaling_factor
    info.inscribed_squared_distance = 0
    grid.costs[0] = LETHAL
    for squared in range(1, radius**2 + 1):
        margin = math.sqrt(squared) * metadata.resolution - inscribed_radius
        decay = math.exp(-metadata.cost_scaling_factor * margin)
        grid.costs[squared] = int((INSCRIBED - 1) * decay) if margin > 0 else INSCRIBED
        info.inscribed_squared_distance += margin <= 0
    squared = radius**2
    for cost in range(LETHAL):
        while grid.costs[squared] <= cost:
            squared -= 1
        safe_distance = math.sqrt(squared) + outline_cells
        grid.safe_squared_distances[cost] = (
            floor_to_int(safe_distance**2) + 1
            if safe_distance < MAX_INFLATION_CELLS
            else MAX_SQUARED_DISTANCE + 1
        )


@inline_kernel
def _fill_max_distance(array: Array, start: int, step: int, vector_count: int) -> None:
    max_distance = broadcast_like(load(array, 0, GRID_LANES), MAX_SQUARED_DISTANCE)
    for i in range(vector_count):
        store(array, start + i * step, max_distance)


@kernel
def _reset_to_static(
    grid: InflatedGrid, static_layer: Array, start: int, step: int, vector_count: int
) -> None:
    """Reset ``vector_count`` vectors of cells, ``step`` apart, to the static layer."""
    if not len(static_layer):
        _fill_max_distance(grid.squared_distances, start, step, vector_count)
        return
    for i in range(vector_count):
        index = start + i * step
        store(grid.squared_distances, index, load(static_layer, index, GRID_LANES))


@inline_kernel
def _get_strip_start(metadata: Record, x: int) -> int:
    """Return the index of row 0 of the strip that begins at column ``x``."""
    return x * (metadata.height + 4 * MAX_INFLATION_CELLS) + 2 * MAX_INFLATION_CELLS * GRID_LANES


@inline_kernel
def _update_dirty_box(metadata: Record, lethal_cells: Array, radius: int, box: Record) -> None:
    """Set ``box`` to the cells within ``radius`` of a lethal one, aligned to strips and 4 rows."""
    x0, y0 = metadata.width + radius, metadata.height + radius
    x1 = y1 = -1 - radius
    for i in range(metadata.lethal_count):
        x, y = lethal_cells[as_unsigned_index(i), 0], lethal_cells[as_unsigned_index(i), 1]
        x0, y0 = min(x0, x), min(y0, y)
        x1, y1 = max(x1, x), max(y1, y)
    box.x0 = max(x0 - radius, 0) & -GRID_LANES
    box.x1 = min(x1 + radius, metadata.width - 1)
    box.y0 = max(y0 - radius, 0) & -4
    box.y1 = min(y1 + radius, metadata.height - 1) | 3


@inline_kernel
def _transform_rows(metadata: Record, lethal_cells: Array, radius: int, grid: InflatedGrid) -> None:
    box = grid.info.dirty_box
    strips = grid.row_distances
    for x in range(box.x0, box.x1 + 1, GRID_LANES):
        start = _get_strip_start(metadata, x) + (box.y0 - radius) * GRID_LANES
        _fill_max_distance(strips, start, GRID_LANES, box.y1 - box.y0 + 1 + 2 * radius)
    for i in range(metadata.lethal_count):
        x, y = lethal_cells[as_unsigned_index(i), 0], lethal_cells[as_unsigned_index(i), 1]
        left = max(x - radius, 0) & -GRID_LANES
        right = min(x + radius, metadata.width - 1)
        for column in range(left, right + 1, GRID_LANES):
            index = _get_strip_start(metadata, column) + y * GRID_LANES
            squares = load(_SQUARES, _SQUARES_CENTER + column - x, GRID_LANES)
            store(strips, index, min(load(strips, index, GRID_LANES), squares))


@inline_kernel
def _transform_columns(
    metadata: Record, static_layer: Array, radius: int, grid: InflatedGrid
) -> None:
    box = grid.info.dirty_box
    stride = metadata.stride
    for x in range(box.x0, box.x1 + 1, GRID_LANES):
        strip_start = _get_strip_start(metadata, x)
        # Four output rows at a time, so that each loaded row is used four times.
        for y in range(box.y0, box.y1 + 1, 4):
            index = y * stride + x
            a = broadcast_like(load(grid.row_distances, 0, GRID_LANES), MAX_SQUARED_DISTANCE)
            b = c = d = a
            if len(static_layer):
                a = load(static_layer, index, GRID_LANES)
                b = load(static_layer, index + stride, GRID_LANES)
                c = load(static_layer, index + 2 * stride, GRID_LANES)
                d = load(static_layer, index + 3 * stride, GRID_LANES)
            for k in range(-radius, radius + 4):
                row = load(grid.row_distances, strip_start + (y + k) * GRID_LANES, GRID_LANES)
                a = min(a, row + _SQUARES[as_unsigned_index(_SQUARES_CENTER + k)])
                b = min(b, row + _SQUARES[as_unsigned_index(_SQUARES_CENTER + k - 1)])
                c = min(c, row + _SQUARES[as_unsigned_index(_SQUARES_CENTER + k - 2)])
                d = min(d, row + _SQUARES[as_unsigned_index(_SQUARES_CENTER + k - 3)])
            store(grid.squared_distances, index, a)
            store(grid.squared_distances, index + stride, b)
            store(grid.squared_distances, index + 2 * stride, c)
            store(grid.squared_distances, index + 3 * stride, d)


@kernel
def inflate_costmap(
    metadata: Record,
    lethal_cells: Array,
    static_layer: Array,
    inscribed_radius: float,
    outline_radius: float,
    grid: InflatedGrid,
) -> None:
    """Rebuild ``grid`` for one costmap.

    Args:
        metadata: The costmap, with its inflation parameters.
        lethal_cells: Rows of ``(x, y)``; the first ``metadata.lethal_count`` are used.
        static_layer: The static map's precomputed squared distances; may be empty.
        inscribed_radius: The footprint's, in metres.
        outline_radius: Metres by which distances extend beyond costs, so that the centre cell
            alone can prove an outline of this radius free.
        grid: The output.
    """
    info = grid.info
    box = info.dirty_box
    stride = metadata.stride
    radius = get_radius_cells(metadata)
    outline_cells = (
        outline_radius / metadata.resolution + _MAX_RASTER_ERROR if outline_radius else 0.0
    )
    if info.layout_id != metadata.layout_id:
        vector_count = stride * (metadata.height + 3 & -4) // GRID_LANES
        _reset_to_static(grid, static_layer, 0, GRID_LANES, vector_count)
        info.layout_id = metadata.layout_id
        info.cost_scaling_factor = -1.0
        box.x0, box.x1 = 0, -1
    if info.radius_cells != radius or info.cost_scaling_factor != metadata.cost_scaling_factor:
        _build_cost_tables(grid, metadata, inscribed_radius, outline_cells)
    radius = min(radius + floor_to_int(outline_cells), MAX_INFLATION_CELLS)
    x0, y0, x1, y1 = box.x0, box.y0, box.x1, box.y1
    _update_dirty_box(metadata, lethal_cells, radius, box)
    for x in range(x0, x1 + 1, GRID_LANES):  # Reset the part of the old box outside the new one.
        below, above = (box.y0, box.y1 + 1) if box.x0 <= x <= box.x1 else (y1 + 1, y1 + 1)
        above = max(above, y0)
        _reset_to_static(grid, static_layer, y0 * stride + x, stride, min(below, y1 + 1) - y0)
        _reset_to_static(grid, static_layer, above * stride + x, stride, y1 + 1 - above)
    _transform_rows(metadata, lethal_cells, radius, grid)
    _transform_columns(metadata, static_layer, radius, grid)
