"""An occupancy grid, and the wall segments and distance field derived from it."""

import functools
import hashlib
from typing import Any

import attrs
import numpy as np
lazy from scipy import ndimage

from apple.fields import define_array, define_field, define_number
from apple.runtime.checks import BoolArray, FloatArray, InputError, IntArray

MAX_MAP_CELLS = 6000
"""The limit on the width and height of a map or costmap, in cells."""
MAX_WALL_CORNERS = 2_000_000
_DISTANCE_SATURATION_CELLS = 255
"""The distance field saturates at this value."""
_BAND_ROW_COUNT = 2048


def check_grid_size(width: float, height: float) -> None:
    """Raise if ``width`` or ``height``, in cells, exceeds ``MAX_MAP_CELLS``."""
    if max(width, height) > MAX_MAP_CELLS:
        raise InputError(
            f"The map needs {width:,.0f} x {height:,.0f} cells, and the limit is "
            f"{MAX_MAP_CELLS:,} per side. Crop it, or use a coarser resolution."
        )


def _check_solid(name: str, value: Any) -> BoolArray:
    solid = np.array(value)
    if solid.dtype != bool or solid.ndim != 2 or min(solid.shape) < 8:
        raise InputError(f"{name} must be a boolean array of at least 8 x 8 cells.")
    check_grid_size(*solid.shape[::-1])
    # A wall segment ends at each grid vertex where the mixed second difference is nonzero.
    edges = np.diff(solid, axis=0)
    if np.count_nonzero(np.diff(edges, axis=1)) > MAX_WALL_CORNERS:
        raise InputError(
            f"The map's walls have over {MAX_WALL_CORNERS:,} corners, the limit. Denoise the image."
        )
    solid.flags.writeable = False
    return solid


@attrs.frozen(kw_only=True, eq=False, slots=False)
class OccupancyMap:
    """An axis-aligned grid of solid or free square cells. Many worlds may share one."""

    solid: BoolArray = define_field(_check_solid)
    """Indexed ``[y, x]``, so row 0 is the bottom of an image."""
    resolution: float = define_number(0.05, 0.005, 1.0)
    """The cell size in metres."""
    origin: FloatArray = define_array(2, default=(0.0, 0.0))
    """The outer corner of cell ``[0, 0]``."""

    @property
    def bounds(self) -> FloatArray:
        """The minimum and maximum corner, shape ``(2, 2)``."""
        return self.origin + np.array([(0, 0), self.solid.shape[::-1]]) * self.resolution

    def cells(self, points: FloatArray) -> tuple[IntArray, IntArray]:
        """Return the row and column nearest to each point of shape ``(..., 2)``."""
        cells = np.floor((points - self.origin) / self.resolution)
        cells = cells.clip(0, np.subtract(self.solid.shape[::-1], 1)).astype(int)
        return cells[..., 1], cells[..., 0]

    def is_free(self, point: FloatArray) -> bool:
        """Return whether a point lies on the map, in a free cell."""
        low, high = self.bounds
        return bool(((low <= point) & (point < high)).all() and not self.solid[self.cells(point)])

    @functools.cached_property
    def gaps(self) -> IntArray:
        """Each cell's squared distance in cells to the nearest solid one, clipped to 255²."""
        squared_distances = np.full(self.solid.shape, _DISTANCE_SATURATION_CELLS**2, np.uint16)
        # Process bands of rows, since SciPy allocates 40 bytes per cell.
        for row in range(0, len(squared_distances), _BAND_ROW_COUNT):
            start = max(row - _DISTANCE_SATURATION_CELLS, 0)
            band = self.solid[start : row + _BAND_ROW_COUNT + _DISTANCE_SATURATION_CELLS]
            if band.any():
                distances = ndimage.distance_transform_edt(~band)[row - start :][:_BAND_ROW_COUNT]
                squared_distances[row : row + _BAND_ROW_COUNT] = np.rint(
                    distances.clip(0, _DISTANCE_SATURATION_CELLS) ** 2
                )
        return squared_distances

    @functools.cached_property
    def walls(self) -> FloatArray:
        """Boundary segments of the solid cells, shape ``(n, 2, 2)``; free space is on the left."""
        occupancy = self.solid.astype(np.int8)
        segments = []
        for along_x in (True, False):
            differences = np.diff(occupancy if along_x else occupancy.T, axis=0)
            for sign in (-1, 1):
                line, start, end = _find_runs(differences == sign)
                endpoints = np.stack([[start, line + 1], [end, line + 1]]).transpose(2, 0, 1)
                endpoints = endpoints if along_x else endpoints[..., ::-1]
                segments.append(endpoints if (sign < 0) == along_x else endpoints[:, ::-1])
        return self.origin + np.concatenate(segments) * self.resolution

    @functools.cached_property
    def boxes(self) -> FloatArray:
        """Rectangles that tile the solid cells, as rows of ``(x, y, 0, length, width)``."""
        row, start, end = _find_runs(self.solid)
        order = np.lexsort((row, end, start))
        row, start, end = row[order], start[order], end[order]
        changes = np.diff([start, end, row - np.arange(len(row))], prepend=-1)
        box_indices = np.flatnonzero(changes.any(axis=0))
        corner = np.column_stack([start, row])[box_indices]
        size = np.column_stack([(end - start)[box_indices], np.diff(box_indices, append=len(row))])
        centre = self.origin + (corner + size / 2) * self.resolution
        return np.column_stack([centre, np.zeros(len(size)), size * self.resolution])

    @functools.cached_property
    def digest(self) -> bytes:
        """The SHA-256 hash of the cells, resolution and origin."""
        layout = np.array([*self.solid.shape, self.resolution, *self.origin]).round(6)
        return hashlib.sha256(layout.tobytes() + np.packbits(self.solid).tobytes()).digest()


def _find_runs(mask: BoolArray) -> tuple[IntArray, IntArray, IntArray]:
    """Return the row, the first column and the exclusive end column of each run of true cells."""
    row, column = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return row[::2], column[::2], column[1::2]
