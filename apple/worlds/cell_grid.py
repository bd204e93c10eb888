"""Grids with a label per cell, built from a map image or by rasterizing a world's shapes."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from apple.runtime.checks import BoolArray, FloatArray, InputError, IntArray
from apple.worlds.occupancy import OccupancyMap, check_grid_size
from apple.worlds.world import compute_box_corners

UNKNOWN, UNCERTAIN, FREE, OCCUPIED = range(4)
"""Cell labels. An ``UNCERTAIN`` cell is traversable, but is never a sampled start or goal."""
_MARGIN_METERS = 1.0
"""The padding around the bounding box of the known cells."""
_MIN_UNKNOWN_WIDTH = 0.2
"""Narrower unknown regions, in metres, are gaps between lidar beams and count as free."""
_RASTER_RESOLUTION = 0.05


class LabeledGrid(NamedTuple):
    """An occupancy map and the label of each cell, indexed ``[y, x]``."""

    map: OccupancyMap
    labels: IntArray

    @classmethod
    def from_labels(
        cls, labels: IntArray, resolution: float, origin: FloatArray, unknown_is_free: bool
    ) -> LabeledGrid:
        """Crop ``labels``, indexed ``[y, x]``, to the known cells and rotate to the world frame.

        ``origin`` is the ``(x, y, yaw)`` of the first cell's outer corner.
        """
        if not (labels == FREE).any():
            raise InputError("The map has no free cell. Check negate and free_thresh.")
        cosine = math.cos(origin[2])
        sine = math.sin(origin[2])
        rotation = np.array([[cosine, -sine], [sine, cosine]])
        rows, columns = find_bounding_slices(labels >= FREE)
        corners = itertools.product((columns.start, columns.stop), (rows.start, rows.stop))
        rotated_corners = np.rint(np.array(list(corners)) @ rotation.T)
        margin = math.ceil(_MARGIN_METERS / resolution)
        min_corner = rotated_corners.min(axis=0) - margin
        size = np.ptp(rotated_corners, axis=0).astype(int) + 2 * margin
        check_grid_size(*size)
        inverse_transform = np.column_stack([rotation.T, rotation.T @ min_corner]).ravel().tolist()
        labels = np.array(
            Image.fromarray(labels).transform(
                tuple(size.tolist()), Image.Transform.AFFINE, inverse_transform, fillcolor=UNKNOWN
            )
        )
        solid = labels == OCCUPIED
        if not unknown_is_free:
            kernel_size = max(round(_MIN_UNKNOWN_WIDTH / resolution), 1)
            solid |= ndimage.grey_opening(solid | (labels == UNKNOWN), size=kernel_size)
        corner = origin[:2] + min_corner * resolution
        return cls(OccupancyMap(solid=solid, resolution=resolution, origin=corner), labels)

    @classmethod
    def from_shapes(cls, circles: FloatArray, boxes: FloatArray, bounds: FloatArray) -> LabeledGrid:
        """Rasterize the shapes within ``bounds``, the minimum and maximum corner."""
        margin = round(_MARGIN_METERS / _RASTER_RESOLUTION)
        inner_size = np.ceil((bounds[1] - bounds[0]) / _RASTER_RESOLUTION)
        check_grid_size(*inner_size + 2 * margin)
        origin = bounds[0] - _MARGIN_METERS
        width, height = inner_size.astype(int).tolist()
        image = Image.new("L", (width + 2 * margin, height + 2 * margin), UNCERTAIN)
        canvas = ImageDraw.Draw(image)
        canvas.rectangle((margin, margin, margin + width, margin + height), FREE)
        for draw_shape, points in (
            (canvas.ellipse, circles[:, None, :2] + circles[:, None, 2:] * np.array([[-1], [1]])),
            (canvas.polygon, compute_box_corners(boxes)),
        ):
            cells = np.floor((points - origin) / _RASTER_RESOLUTION)
            is_visible = ((cells.max(axis=1) >= 0) & (cells.min(axis=1) < image.size)).all(axis=1)
            for shape in cells[is_visible]:
                draw_shape(shape.ravel().tolist(), fill=OCCUPIED)
        labels = np.array(image)
        occupancy_map = OccupancyMap(
            solid=labels == OCCUPIED, resolution=_RASTER_RESOLUTION, origin=origin
        )
        return cls(occupancy_map, labels)


def find_bounding_slices(mask: BoolArray) -> tuple[slice, slice]:
    """Return the row and column slices that bound the true cells; with none, the whole grid."""
    rows = np.asarray(mask.any(axis=1))
    columns = np.asarray(mask.any(axis=0))
    return (
        slice(int(rows.argmax()), len(rows) - int(rows[::-1].argmax())),
        slice(int(columns.argmax()), len(columns) - int(columns[::-1].argmax())),
    )
