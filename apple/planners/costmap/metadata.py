"""A costmap's position and size, and conversions between metres, cells and grid indices."""

from collections.abc import Sequence
from typing import Any

from apple.kernels.geometry import floor_to_int
from apple.kernels.jit import Record, inline_kernel
from apple.kernels.memory import create_record, create_record_type, round_up

COSTMAP_METADATA = create_record_type(
    "origin_x origin_y resolution partition_x partition_y inflation_radius cost_scaling_factor",
    "width height stride lethal_count distant_count is_rolling max_iterations max_path_points "
    "layout_id static_start static_end",
)
"""One costmap of one robot. Cell ``(x, y)`` has the index ``y * stride + x`` in a grid.

``max_iterations`` and ``max_path_points`` limit navfn. Costmaps with the same ``layout_id`` have
the same size and static layer: the slice ``static_start:static_end`` of all static layers.
"""
BOX = create_record_type(ints="x0 y0 x1 y1")
"""The cells from ``(x0, y0)`` to ``(x1, y1)``, both included."""


def create_metadata(origin: Any, resolution: float, width: int, height: int) -> Record:
    """Return the metadata of an empty costmap, with the real navfn's limits for its size."""
    return create_record(
        COSTMAP_METADATA,
        origin_x=origin[0],
        origin_y=origin[1],
        resolution=resolution,
        width=width,
        height=height,
        stride=round_up(width, 64),
        max_iterations=max(width * height // 20, width + height),
        max_path_points=4 * width,
        layout_id=1,
    )


def compute_grid_size(layouts: Sequence[Record], extra_rows: int = 0) -> int:
    """Return the number of grid elements that fits any of these costmaps."""
    return max((x["stride"] * (x["height"] + extra_rows) for x in layouts), default=0)


@inline_kernel
def convert_to_cells(metadata: Record, x: float, y: float) -> tuple[float, float]:
    """Convert a point from metres in odom to fractional cells."""
    resolution = metadata.resolution
    return (x - metadata.origin_x) / resolution, (y - metadata.origin_y) / resolution


@inline_kernel
def is_on_grid(metadata: Record, x: float, y: float) -> bool:
    """Return whether a point, in cells, lies on the grid."""
    return (x >= 0) & (y >= 0) & (x < metadata.width) & (y < metadata.height)


@inline_kernel
def get_cell_index(metadata: Record, x: float, y: float) -> int:
    """Return the grid index of a point in cells, or -1 if it is off the grid."""
    if not is_on_grid(metadata, x, y):
        return -1
    return floor_to_int(y) * metadata.stride + floor_to_int(x)
