"""A navigation task (obstacles, start and goal), and geometry functions for its shapes."""

import attrs
import numpy as np

from apple.fields import (
    check_instance,
    define_array,
    define_choice,
    define_field,
    define_flag,
    define_number,
)
from apple.runtime.checks import BoolArray, FloatArray, InputError
from apple.worlds.occupancy import OccupancyMap

MAX_OBSTACLES = 100_000
_MAX_GROUND_HEIGHT = 0.02
"""A shape whose top is at most this many metres high is ground, not an obstacle."""
_UNIT_SQUARE_CORNERS = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) / 2


@attrs.frozen(kw_only=True)
class RobotSize:
    """A robot's required clearance, in metres. The defaults are a padded Jackal's."""

    half_width: float = define_number(0.265, 0.0, 20.0)
    """Half of the narrowest gap that it passes."""
    radius: float = define_number(0.408, 0.0, 20.0)
    """The clearance that it requires to rotate in place."""
    height: float = define_number(0.4, 0.0, 20.0)


@attrs.frozen(kw_only=True, eq=False)
class World:
    """Obstacles, a start and a goal, in metres and radians in the world frame."""

    name: str = attrs.field(converter=str)
    """A BARN world's name is its index."""
    circles: FloatArray = define_array(None, 3, default=np.empty((0, 3)))
    """Rows of ``(x, y, radius)``."""
    boxes: FloatArray = define_array(None, 5, default=np.empty((0, 5)))
    """Rows of ``(x, y, heading, length, width)``."""
    heights: FloatArray = define_array(None, 2, default=np.empty((0, 2)))
    """The bottom and top of each circle, then of each box. If empty, heights are unbounded."""
    map: OccupancyMap | None = define_field(
        lambda name, x: x if x is None else check_instance(name, x, OccupancyMap), None
    )
    """Additional obstacles. Unlike circles and boxes, they can be in the planner's static layer."""
    known: bool = define_flag(True)
    """Whether a robot whose global costmap has a static layer is given the map."""
    start: FloatArray = define_array(3, default=(-2.25, 3.0, 1.57))
    """``(x, y, heading)``."""
    goal: FloatArray = define_array(2, default=(-2.25, 13.0))
    path: FloatArray = define_array(None, 2, default=np.empty((0, 2)))
    """Points of the reference path between start and goal; with none, it is a straight line."""
    time_scale: float = define_number(1.0, 0.01, 1e4)
    """Multiplies ``Rules.time_limit`` in this world."""
    split: str = define_choice("all", "train", "test")
    """The split of a route that :func:`load_worlds` created from a map."""

    def __attrs_post_init__(self) -> None:
        obstacle_count = len(self.circles) + len(self.boxes)
        if obstacle_count > MAX_OBSTACLES:
            raise InputError(f"World {self.name} has over {MAX_OBSTACLES:,} obstacles, the limit.")
        if (self.circles[:, 2] <= 0).any() or (self.boxes[:, 3:] <= 0).any():
            raise InputError(f"Every obstacle of world {self.name} needs a positive size.")
        if len(self.heights) not in (0, obstacle_count):
            raise InputError(f"World {self.name} needs heights for all its obstacles, or none.")
        if self.path_length == 0:
            raise InputError(f"The goal of world {self.name} equals its start. Change one of them.")

    @property
    def route(self) -> FloatArray:
        """The start, the reference path and the goal, shape ``(n, 2)``."""
        return np.vstack([self.start[:2], self.path, self.goal])

    @property
    def path_length(self) -> float:
        """The length of the reference path, from start to goal."""
        return float(np.linalg.norm(np.diff(self.route, axis=0), axis=1).sum())

    def score(self, time: float) -> float:
        """Return BARN's score, at most 0.5, for a success after ``time`` seconds."""
        optimal_time = self.path_length / 2.0
        return optimal_time / min(max(time, 2 * optimal_time), 8 * optimal_time)

    def shapes(
        self, height: float, lidar: float = 0.0, seen: bool | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the circles and the boxes that obstruct a robot of ``height`` metres.

        ``seen`` selects those that do, or do not, intersect the scan plane at height ``lidar``.
        """
        if not len(self.heights):
            return (
                (self.circles[:0], self.boxes[:0]) if seen is False else (self.circles, self.boxes)
            )
        bottom, top = self.heights.T
        is_visible: BoolArray = (bottom <= lidar) & (lidar <= top)
        is_selected = (
            (top > _MAX_GROUND_HEIGHT)
            & (bottom <= max(height, lidar))
            & (seen is None or is_visible == seen)
        )
        return self.circles[is_selected[: len(self.circles)]], self.boxes[
            is_selected[len(self.circles) :]
        ]


def compute_box_corners(boxes: FloatArray) -> FloatArray:
    """Return the corners of boxes, clockwise, shape ``(n, 4, 2)``."""
    offsets = ((_UNIT_SQUARE_CORNERS * boxes[:, None, 3:]) @ [1, 1j]) * np.exp(1j * boxes[:, 2:3])
    return boxes[:, None, :2] + np.stack([offsets.real, offsets.imag], axis=-1)


def compute_polygon_edges(polygons: FloatArray) -> FloatArray:
    """Return edge endpoints, shape ``(n, 2, 2)``, for corners of shape ``(..., k, 2)``."""
    return np.stack([polygons, np.roll(polygons, -1, axis=-2)], axis=-2).reshape(-1, 2, 2)


def collect_walls(boxes: FloatArray, occupancy_map: OccupancyMap | None) -> FloatArray:
    """Return the edges of boxes and of a map, shape ``(n, 2, 2)``; free space is on the left."""
    return np.concatenate(
        [
            compute_polygon_edges(compute_box_corners(boxes)),
            *([occupancy_map.walls] if occupancy_map else []),
        ]
    )


def subdivide_segments(segments: FloatArray, max_length: float) -> FloatArray:
    """Split each segment, shape ``(n, 2, 2)``, into equal parts of at most ``max_length``."""
    directions = segments[:, 1] - segments[:, 0]
    part_counts = np.ceil(np.linalg.norm(directions, axis=1) / max_length).astype(int)
    segment_indices = np.repeat(np.arange(len(segments)), part_counts)
    part_indices = (
        np.arange(len(segment_indices)) - (np.cumsum(part_counts) - part_counts)[segment_indices]
    )
    fractions = (part_indices[:, None] + [0, 1]) / part_counts[segment_indices, None]
    return segments[segment_indices, :1] + fractions[..., None] * directions[segment_indices, None]


def compute_bounding_box(circles: FloatArray, boxes: FloatArray, *points: FloatArray) -> FloatArray:
    """Return the minimum and maximum corner, shape ``(2, 2)``, of the shapes and points."""
    circle_bounds = (circles[:, :2] + sign * circles[:, 2:] for sign in (-1, 1))
    all_points = np.vstack([*circle_bounds, compute_box_corners(boxes).reshape(-1, 2), *points])
    return np.array([all_points.min(axis=0), all_points.max(axis=0)])
