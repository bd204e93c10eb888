"""The padded footprint on a grid. Positions are in cells from the grid's origin."""

from typing import NamedTuple

import numpy as np

from apple.kernels.geometry import floor_to_int, sincos
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel, kernel
from apple.planners.costmap.inflation_layer import MAX_SQUARED_DISTANCE, InflatedGrid
from apple.planners.costmap.metadata import convert_to_cells, is_on_grid
from apple.planners.costmap.settings import LETHAL
from apple.runtime.checks import FloatArray


class Footprint(NamedTuple):
    """The padded footprint, and a lookup table of the cells of every edge that it can have."""

    corners: Array
    """Shape ``(corner_count, 2)``, metres in the robot frame."""
    line_cells: Array
    """Cell offsets ``(x, y)`` along the line to ``(dx, dy)``, at ``[dy + n, dx + n]`` for edges of
    up to ``n`` cells."""
    line_offsets: Array
    """The same, flattened, as index offsets into the local grid."""
    radius_cells: float
    """The circumscribed radius in cells of the local costmap."""
    radius: float
    """The circumscribed radius in metres."""
    inscribed_radius: float

    @classmethod
    def build(
        cls, corners: FloatArray, inscribed_radius: float, max_edge_cells: int, local_layout: Record
    ) -> Footprint:
        """Tabulate Bresenham lines of up to ``max_edge_cells``; a short one repeats its end."""
        span = slice(-max_edge_cells, max_edge_cells + 1)
        dy, dx, step = np.ogrid[span, span, : max_edge_cells + 1]
        major = np.maximum(abs(dx), abs(dy))
        step = np.minimum(step, major)
        x, y = (np.sign(d) * ((major // 2 + step * abs(d)) // major.clip(1)) for d in (dx, dy))
        radius = float(np.linalg.norm(corners, axis=1).max())
        return cls(
            corners,
            np.stack([x, y], axis=-1).astype(np.int16),
            (y * local_layout["stride"] + x).astype(np.int32).ravel(),
            radius / float(local_layout["resolution"]),
            radius,
            inscribed_radius,
        )


@inline_kernel
def _get_corner_cell(
    footprint: Footprint, corner_index: int, x: float, y: float, sine: float, cosine: float
) -> tuple[int, int]:
    """Return the cell of a corner. ``sine`` and ``cosine`` are divided by the resolution."""
    forward = footprint.corners[as_unsigned_index(corner_index), 0]
    left = footprint.corners[as_unsigned_index(corner_index), 1]
    return (
        floor_to_int(x + forward * cosine - left * sine),
        floor_to_int(y + forward * sine + left * cosine),
    )


@inline_kernel
def compute_outline_cost(
    grid: InflatedGrid,
    metadata: Record,
    footprint: Footprint,
    x: float,
    y: float,
    sine: float,
    cosine: float,
) -> int:
    """Return the highest cost of the local grid under the outline; ``LETHAL`` if off the grid."""
    sine, cosine = sine / metadata.resolution, cosine / metadata.resolution
    table_width = footprint.line_cells.shape[1]
    line_length = footprint.line_cells.shape[2]
    offsets = footprint.line_offsets
    x0, y0 = _get_corner_cell(footprint, len(footprint.corners) - 1, x, y, sine, cosine)
    if not is_on_grid(metadata, x0, y0):
        return LETHAL
    min_squared = MAX_SQUARED_DISTANCE
    for i in range(len(footprint.corners)):
        x1, y1 = _get_corner_cell(footprint, i, x, y, sine, cosine)
        if not is_on_grid(metadata, x1, y1):
            return LETHAL
        start = y0 * metadata.stride + x0
        line = ((y1 - y0 + line_length - 1) * table_width + x1 - x0 + line_length - 1) * line_length
        # The last cell is the next edge's first. Unrolling by two stops LLVM from emitting a
        # gather, which is slower at this length.
        for k in range(line, line + line_length - 1, 2):
            first = grid.squared_distances[as_unsigned_index(start + offsets[as_unsigned_index(k)])]
            second_index = as_unsigned_index(start + offsets[as_unsigned_index(k + 1)])
            min_squared = min(min_squared, min(first, grid.squared_distances[second_index]))
        x0, y0 = x1, y1
    return grid.costs[as_unsigned_index(min_squared)]


@kernel
def rasterize_footprint(
    metadata: Record, footprint: Footprint, pose: Record, row_ranges: Array
) -> tuple[int, int]:
    """Find the cells under the footprint: its outline, filled column by column.

    Writes each column's lowest and highest row into ``row_ranges``, and returns the first and last
    column. As in ROS, a footprint that leaves the grid covers nothing.
    """
    x, y = convert_to_cells(metadata, pose.x, pose.y)
    sine, cosine = sincos(pose.yaw)
    sine, cosine = sine / metadata.resolution, cosine / metadata.resolution
    first_column, last_column = metadata.width, -1
    max_edge_cells = footprint.line_cells.shape[2] - 1
    for i in range(len(footprint.corners)):
        x1, y1 = _get_corner_cell(footprint, i, x, y, sine, cosine)
        if not is_on_grid(metadata, x1, y1):
            return 0, -1
        first_column, last_column = min(first_column, x1), max(last_column, x1)
    for column in range(first_column, last_column + 1):
        row_ranges[as_unsigned_index(column), 0] = metadata.height
        row_ranges[as_unsigned_index(column), 1] = -1
    x0, y0 = _get_corner_cell(footprint, len(footprint.corners) - 1, x, y, sine, cosine)
    for i in range(len(footprint.corners)):
        x1, y1 = _get_corner_cell(footprint, i, x, y, sine, cosine)
        dx = as_unsigned_index(x1 - x0 + max_edge_cells)
        dy = as_unsigned_index(y1 - y0 + max_edge_cells)
        for k in range(max_edge_cells + 1):
            column = as_unsigned_index(x0 + footprint.line_cells[dy, dx, k, 0])
            row = y0 + footprint.line_cells[dy, dx, k, 1]
            row_ranges[column, 0] = min(row_ranges[column, 0], row)
            row_ranges[column, 1] = max(row_ranges[column, 1], row)
        x0, y0 = x1, y1
    return first_column, last_column
