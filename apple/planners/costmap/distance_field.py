"""Breadth-first distances on the local grid, 512 cells at a time, only as far as they are queried.

A *bit plane* has one bit per cell. Cell ``(x, y)`` is bit ``x % 64`` of the word at
``(x // 64 + 1) * pitch + 8 + y``, so vertically adjacent words are consecutive, and empty words
surround the map. The caller resets the workspace, adds source and query cells, then runs the BFS.
"""

from typing import NamedTuple

import numpy as np

from apple.kernels.geometry import compute_norm, floor_to_int
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel, kernel
from apple.kernels.memory import allocate_aligned, create_record, create_record_type, round_up
from apple.kernels.simd import find_lowest_bit, load, pack_mask, store
from apple.planners.costmap.inflation_layer import InflatedGrid
from apple.planners.costmap.metadata import BOX, convert_to_cells, is_on_grid

UNREACHABLE = 1 << 30
"""The distance of a cell that has no path to a source."""
_BFS_INFO = create_record_type(
    ints="pitch plane_size pending_count obstacle_x0 obstacle_x1", source_box=BOX, query_box=BOX
)


class BfsWorkspace(NamedTuple):
    """A thread's bit planes for breadth-first search."""

    info: Record
    traversable: Array
    unvisited: Array
    frontier: Array
    """Two planes, which alternate as the current and the next frontier."""
    queries: Array

    @classmethod
    def build(cls, layout: Record) -> BfsWorkspace:
        """Allocate a workspace for one costmap size."""
        pitch = round_up(layout["height"], 8) + 16
        plane_size = pitch * (layout["stride"] // 64 + 2)
        return cls(
            create_record(_BFS_INFO, pitch=pitch, plane_size=plane_size),
            traversable=allocate_aligned(plane_size, np.int64),
            unvisited=allocate_aligned(plane_size, np.int64),
            frontier=allocate_aligned(2 * plane_size, np.int64),
            queries=allocate_aligned(plane_size, np.int64),
        )


@inline_kernel
def _get_word_index(info: Record, x: int, y: int) -> int:
    return ((x >> 6) + 1) * info.pitch + 8 + y


@inline_kernel
def _expand_box(box: Record, x: int, y: int) -> None:
    box.x0, box.y0 = min(box.x0, x), min(box.y0, y)
    box.x1, box.y1 = max(box.x1, x), max(box.y1, y)


@kernel
def find_traversable_cells(grid: InflatedGrid, metadata: Record, bfs: BfsWorkspace) -> None:
    """Record which cells a search may enter: those below the inscribed cost."""
    stride = metadata.stride
    threshold = grid.info.inscribed_squared_distance
    bfs.info.obstacle_x0, bfs.info.obstacle_x1 = grid.info.dirty_box.x0, grid.info.dirty_box.x1
    for x in range(0, metadata.width, 64):
        grid_mask = -1 if metadata.width - x >= 64 else (1 << (metadata.width - x)) - 1
        word = _get_word_index(bfs.info, x, 0)
        for y in range(metadata.height):
            is_free = load(grid.squared_distances, y * stride + x, 64) > threshold
            bfs.traversable[as_unsigned_index(word + y)] = pack_mask(is_free) & grid_mask


@kernel
def reset_bfs(bfs: BfsWorkspace) -> None:
    """Reset the BFS workspace: clear its source cells and query cells."""
    info = bfs.info
    for word in range(0, info.plane_size, 8):
        traversable = load(bfs.traversable, word, 8)
        store(bfs.unvisited, word, traversable)
        store(bfs.queries, word, traversable & 0)
        store(bfs.frontier, word, traversable & 0)
        store(bfs.frontier, info.plane_size + word, traversable & 0)
    info.pending_count = 0
    for box in (info.source_box, info.query_box):
        box.x0 = box.y0 = UNREACHABLE
        box.x1 = box.y1 = -1


@inline_kernel
def allow_cell(bfs: BfsWorkspace, x: int, y: int) -> None:
    """Let this search enter a cell whatever its cost."""
    bfs.unvisited[as_unsigned_index(_get_word_index(bfs.info, x, y))] |= 1 << (x & 63)


@inline_kernel
def add_source(bfs: BfsWorkspace, x: int, y: int) -> None:
    """Give a cell the distance zero, even inside an obstacle."""
    word = as_unsigned_index(_get_word_index(bfs.info, x, y))
    bfs.frontier[word] |= 1 << (x & 63)
    bfs.unvisited[word] &= ~(1 << (x & 63))
    _expand_box(bfs.info.source_box, x, y)


@inline_kernel
def add_query(bfs: BfsWorkspace, x: int, y: int, stride: int, distances: Array) -> None:
    """Make :func:`run_bfs` write this cell's distance. Add all sources first."""
    word = as_unsigned_index(_get_word_index(bfs.info, x, y))
    bit = x & 63
    is_source = (bfs.frontier[word] >> bit) & 1
    distances[as_unsigned_index(y * stride + x)] = UNREACHABLE * (1 - is_source)
    is_new = ((bfs.unvisited[word] & ~bfs.queries[word]) >> bit) & 1
    bfs.queries[word] |= is_new << bit
    bfs.info.pending_count += is_new
    _expand_box(bfs.info.query_box, x, y)


@inline_kernel
def _expand_frontier(
    bfs: BfsWorkspace, current_plane: int, next_plane: int, start: int, end: int
) -> None:
    """Expand the frontier by one step within the words from ``start`` to ``end``.

    Other words keep a stale frontier, which has no effect: its neighbours are all visited.
    """
    frontier = bfs.frontier
    pitch = bfs.info.pitch
    for word in range(start, end, 8):
        index = current_plane + word
        cells = load(frontier, index, 8)
        neighbors = (cells << 1) | (cells >> 1) | (load(frontier, index - pitch, 8) >> 63)
        neighbors = neighbors | (load(frontier, index + pitch, 8) << 63)
        unvisited = load(bfs.unvisited, word, 8)
        neighbors = neighbors | load(frontier, index - 1, 8) | load(frontier, index + 1, 8)
        reached = neighbors & unvisited
        store(frontier, next_plane + word, reached)
        store(bfs.unvisited, word, unvisited ^ reached)


@inline_kernel
def _resolve_queries(
    bfs: BfsWorkspace, plane: int, distance: int, stride: int, distances: Array
) -> None:
    """Write ``distance`` for the query cells in the frontier."""
    box = bfs.info.query_box
    for x in range(box.x0 & -64, box.x1 + 1, 64):
        column = _get_word_index(bfs.info, x, 0)
        for y in range(box.y0 & -8, box.y1 + 1, 8):
            reached = load(bfs.frontier, plane + column + y, 8) & load(bfs.queries, column + y, 8)
            row_mask = pack_mask(reached != 0)
            while row_mask:
                row = y + find_lowest_bit(row_mask)
                word = as_unsigned_index(column + row)
                cells = bfs.frontier[as_unsigned_index(plane + column + row)] & bfs.queries[word]
                bfs.queries[word] ^= cells
                while cells:
                    cell_index = row * stride + x + find_lowest_bit(cells)
                    distances[as_unsigned_index(cell_index)] = distance
                    bfs.info.pending_count -= 1
                    cells &= cells - 1
                row_mask &= row_mask - 1


@inline_kernel
def _is_band_empty(bfs: BfsWorkspace, plane: int, left: int, right: int, y: int) -> bool:
    """Return whether the frontier has no cell in the eight rows from ``y``."""
    mask = 0
    for x in range(left, right + 1, 64):
        mask |= pack_mask(load(bfs.frontier, plane + _get_word_index(bfs.info, x, y), 8) != 0)
    return mask == 0


@kernel
def run_bfs(bfs: BfsWorkspace, metadata: Record, distances: Array) -> None:
    """Search until every query cell has its distance or the frontier is empty."""
    info = bfs.info
    sources, queries = info.source_box, info.query_box
    min_distance = max(queries.x0 - sources.x1, sources.x0 - queries.x1, 0)
    min_distance += max(queries.y0 - sources.y1, sources.y0 - queries.y1, 0)
    # No shortest path needs the empty columns outside the obstacles, sources and queries.
    left = min(info.obstacle_x0, sources.x0, queries.x0) & -64
    right = max(info.obstacle_x1, sources.x1, queries.x1)
    plane, next_plane = 0, info.plane_size
    bottom, top = sources.y0, sources.y1
    distance = 0
    while info.pending_count and bottom <= top:
        distance += 1
        bottom, top = max(bottom - 1, 0), min(top + 1, metadata.height - 1)
        first_x = max(sources.x0 - distance, left) & -64
        for x in range(first_x, min(sources.x1 + distance, right) + 1, 64):
            start, end = _get_word_index(info, x, bottom & -8), _get_word_index(info, x, top) + 1
            _expand_frontier(bfs, plane, next_plane, start, end)
        plane, next_plane = next_plane, plane
        if distance >= min_distance:
            _resolve_queries(bfs, plane, distance, metadata.stride, distances)
        if distance % 4 == 0:
            while bottom <= top and _is_band_empty(bfs, plane, left, right, bottom & -8):
                bottom = (bottom & -8) + 8
            while bottom <= top and _is_band_empty(bfs, plane, left, right, top & -8):
                top = (top & -8) - 1


@kernel
def rasterize_plan(metadata: Record, plan: Array, output_cells: Array) -> int:
    """List the cells of the plan's first segment on the grid, interpolated; return their count."""
    resolution = metadata.resolution
    cell_count = 0
    previous_x, previous_y = plan[0, 0], plan[0, 1]
    for i in range(len(plan)):
        point_x, point_y = plan[as_unsigned_index(i), 0], plan[as_unsigned_index(i), 1]
        dx, dy = point_x - previous_x, point_y - previous_y
        step_count = 1
        if dx * dx + dy * dy > resolution * resolution:
            step_count = -floor_to_int(-compute_norm(dx, dy) / resolution)
        for step in range(1, step_count + 1):
            x, y = point_x, point_y
            if step < step_count:
                x, y = previous_x + step * (dx / step_count), previous_y + step * (dy / step_count)
            x, y = convert_to_cells(metadata, x, y)
            if is_on_grid(metadata, x, y) and cell_count < len(output_cells):
                output_cells[as_unsigned_index(cell_count), 0] = floor_to_int(x)
                output_cells[as_unsigned_index(cell_count), 1] = floor_to_int(y)
                cell_count += 1
            elif cell_count:
                return cell_count
        previous_x, previous_y = point_x, point_y
    return cell_count
