"""The obstacles of all worlds, as bounding-circle hierarchies for the kernels.

Shapes are stored in blocks of ``BEAM_LANES``. Where a world has many, each block of neighbouring
shapes gets a bounding circle, and those circles form blocks in turn, up to a single root block.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from apple.kernels.beams import BEAM_LANES
from apple.kernels.jit import Array
from apple.kernels.memory import allocate_aligned, create_record_type, round_up
from apple.robots.robot import Robot
from apple.runtime.checks import FloatArray, InputError, IntArray
from apple.worlds.occupancy import OccupancyMap
from apple.worlds.world import World, collect_walls, subdivide_segments

CIRCLES, WALLS, GROUPS = range(3)
"""The types of a block."""
TREE_ROOT = create_record_type("anchor_x anchor_y", "first_block visible_end end_block")
"""A world's root blocks. Those before ``visible_end`` hold what the lidar can see."""

_MAX_FLAT_SHAPES = 512
"""Up to this many shapes, a linear scan is faster than a hierarchy."""
_WALL_SEGMENT_LENGTH = 2.0
"""Walls are split into segments of this many metres, so that their bounding circles are tight."""
_MAX_WALL_SEGMENTS = 1e6


class ObstacleTree(NamedTuple):
    """The static obstacles of all worlds."""

    table: Array
    """Rows of x, y and radius, in float32 metres from the world's anchor, padded with NaN.

    Two more rows hold the vector from a wall's centre to its end, or a group's child block.
    """
    block_types: Array


class _Hierarchy(NamedTuple):
    """Levels of shape ``(n, 5)``, root first. A group's child block counts within its level."""

    levels: list[FloatArray]
    leaf_type: int


class _Level(NamedTuple):
    first_block: int
    shapes: FloatArray
    block_type: int
    first_child_block: int


def build_obstacle_tree(worlds: Sequence[World], robot: Robot) -> tuple[ObstacleTree, Array, int]:
    """Return the tree, each world's ``TREE_ROOT``, and the largest shape count of any world.

    Worlds that share their obstacles share a root.
    """
    roots = np.zeros(len(worlds), TREE_ROOT)
    roots_by_key: dict[Any, Any] = {}
    levels: list[_Level] = []
    block_count = max_shape_count = 0
    for world_index, world in enumerate(worlds):
        _check_start_and_goal(world, robot)
        arrays = world.circles, world.boxes, world.heights
        key = world.map, *(id(array) if len(array) else 0 for array in arrays)
        if key not in roots_by_key:
            anchor, visible, invisible = _build_hierarchies(world, robot)
            hierarchies = visible + invisible  # Their root levels come first, consecutively.
            root_sizes = (_count_blocks(hierarchy.levels[0]) for hierarchy in hierarchies)
            starts = list(itertools.accumulate(root_sizes, initial=block_count))
            roots_by_key[key] = *anchor, block_count, starts[len(visible)], starts[-1]
            block_count = starts[-1]
            for hierarchy, first_block in zip(hierarchies, starts, strict=False):
                for groups, children in itertools.pairwise(hierarchy.levels):
                    levels.append(_Level(first_block, groups, GROUPS, block_count))
                    first_block = block_count
                    block_count += _count_blocks(children)
                levels.append(_Level(first_block, hierarchy.levels[-1], hierarchy.leaf_type, 0))
            max_shape_count = max(max_shape_count, sum(len(x.levels[-1]) for x in hierarchies))
        roots[world_index] = roots_by_key[key]
    table = allocate_aligned((5, (block_count + 1) * BEAM_LANES), np.float32, math.nan)
    block_types = np.zeros(block_count + 1, np.uint8)
    for first_block, shapes, block_type, first_child_block in levels:
        columns = table[:, first_block * BEAM_LANES :][:, : len(shapes)]
        columns[:] = shapes.T
        columns[3] += first_child_block
        block_types[first_block : first_block + _count_blocks(shapes)] = block_type
    return ObstacleTree(table, block_types), roots, max_shape_count


def _check_start_and_goal(world: World, robot: Robot) -> None:
    """Raise if either is inside an obstacle, where no collision with its edges would occur."""
    if not (world.map or len(world.boxes)):
        return
    boxes = world.shapes(robot.size.height)[1]
    for name, point in (("start", world.start[:2]), ("goal", world.goal)):
        offsets = ((point - boxes[:, :2]) @ [1, 1j]) * np.exp(-1j * boxes[:, 2])
        is_inside = (2 * abs(offsets.real) < boxes[:, 3]) & (2 * abs(offsets.imag) < boxes[:, 4])
        if is_inside.any() or (world.map and not world.map.is_free(point)):
            raise InputError(
                f"The {name} of world {world.name}, {point.tolist()}, is in an obstacle or off the "
                "map. Give another, in a YAML file with the keys map, start and goal."
            )


def _build_hierarchies(
    world: World, robot: Robot
) -> tuple[FloatArray, list[_Hierarchy], list[_Hierarchy]]:
    """Return a world's anchor, and the hierarchies of its shapes in and out of the scan plane."""
    # Far from the origin, as on a georeferenced map, float32 would be too coarse.
    anchor = np.round(_compute_center(world) / 100) * 100
    visible: list[_Hierarchy] = []
    invisible: list[_Hierarchy] = []
    for hierarchies, is_visible in ((visible, True), (invisible, False)):
        circles, boxes = world.shapes(robot.height, robot.lidar.height, is_visible)
        if world.map and is_visible:
            hierarchies.append(_build_map_hierarchy(world.map, *anchor))
        if len(boxes):
            hierarchies.append(_build_wall_hierarchy(collect_walls(boxes, None) - anchor))
        if len(circles):
            shapes = np.zeros((len(circles), 5))
            shapes[:, :3] = circles - (*anchor, 0)
            hierarchies.append(_build_hierarchy(shapes, CIRCLES))
    return anchor, visible, invisible


def _compute_center(world: World) -> FloatArray:
    if world.map:
        return world.map.bounds.mean(axis=0)
    shapes = world.boxes if len(world.boxes) else world.circles
    return shapes[:, :2].sum(axis=0) / max(len(shapes), 1)


@functools.lru_cache(2)
def _build_map_hierarchy(occupancy_map: OccupancyMap, *anchor: float) -> _Hierarchy:
    return _build_wall_hierarchy(occupancy_map.walls - anchor)


def _build_wall_hierarchy(walls: FloatArray) -> _Hierarchy:
    total_length = np.linalg.norm(walls[:, 1] - walls[:, 0], axis=1).sum()
    segments = subdivide_segments(
        walls, max(_WALL_SEGMENT_LENGTH, total_length / _MAX_WALL_SEGMENTS)
    )
    half_vectors = (segments[:, 1] - segments[:, 0]) / 2
    shapes = [segments[:, 0] + half_vectors, np.hypot(*half_vectors.T), half_vectors]
    return _build_hierarchy(np.column_stack(shapes), WALLS)


def _build_hierarchy(shapes: FloatArray, leaf_type: int) -> _Hierarchy:
    if len(shapes) <= _MAX_FLAT_SHAPES:
        return _Hierarchy([shapes], leaf_type)
    levels = [shapes[_sort_spatially(shapes[:, :2])]]
    while len(levels[0]) > BEAM_LANES:
        points, radii = levels[0][:, :2], levels[0][:, 2:3]
        starts = np.arange(0, len(points), BEAM_LANES)
        lower = np.minimum.reduceat(points - radii, starts)
        upper = np.maximum.reduceat(points + radii, starts)
        centers = (lower + upper) / 2
        offsets = points - centers[np.arange(len(points)) // BEAM_LANES]
        radius = np.maximum.reduceat(np.hypot(*offsets.T) + radii[:, 0], starts) + 1e-3
        levels.insert(0, np.column_stack([centers, radius, starts // BEAM_LANES, 0 * radius]))
    return _Hierarchy(levels, leaf_type)


def _sort_spatially(points: FloatArray) -> IntArray:
    """Return an order in which each run of 16, 32, 64, ... points is a cell of a k-d tree."""
    order = np.arange(len(points))
    for power in range((len(points) - 1).bit_length(), BEAM_LANES.bit_length() - 1, -1):
        ordered = points[order]
        run_indices = np.arange(len(points)) >> power
        starts = np.arange(0, len(points), 1 << power)
        lower = np.minimum.reduceat(ordered, starts)
        extents = np.maximum.reduceat(ordered, starts) - lower
        split_axes = extents.argmax(axis=1)[run_indices]
        coordinates = (ordered - lower[run_indices])[np.arange(len(points)), split_axes]
        keys = run_indices + coordinates / (2 * extents.max() + 1)
        order = order[np.argsort(keys, kind="stable")]
    return order


def _count_blocks(shapes: FloatArray) -> int:
    return round_up(len(shapes), BEAM_LANES) // BEAM_LANES
