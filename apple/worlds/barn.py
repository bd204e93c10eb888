"""BARN worlds from a cellular automaton, as described by Perille, Truong, Xiao and Stone (2020)."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from apple.runtime.checks import BoolArray, FloatArray, IntArray, check_integer
from apple.worlds.world import World

GRID_SIZE = 30
CELL_SIZE = 0.15
GRID_ORIGIN = np.array([-4.425, 5.175])
"""The world position of cell (0, 0), in metres. Rows run along x, columns along y."""
FILL_FRACTIONS = (0.15, 0.20, 0.25, 0.30)
SMOOTHING_PASS_COUNTS = (2, 3, 4)
_BATCH_SIZE = 128
_NEIGHBOR_OFFSETS = np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)])


def generate_worlds(seed: int = 0, per_kind: int = 25) -> list[World]:
    """Return ``per_kind`` solvable worlds for each of BARN's 12 fill and smoothing settings."""
    seed = check_integer("seed", seed)
    per_kind = check_integer("per_kind", per_kind, 1)
    worlds: list[World] = []
    for kind_index, (fill_fraction, pass_count) in enumerate(
        itertools.product(FILL_FRACTIONS, SMOOTHING_PASS_COUNTS)
    ):
        grids = _generate_solvable_grids(
            fill_fraction, pass_count, np.random.default_rng([seed, kind_index])
        )
        for grid, path_cells in itertools.islice(grids, per_kind):
            worlds.append(
                World(
                    name=len(worlds),
                    circles=_create_cylinders(grid),
                    path=convert_path_cells(path_cells),
                )
            )
    return worlds


def convert_path_cells(cells: IntArray) -> FloatArray:
    """Convert path cells to the points that BARN scores, which are offset from the cylinders."""
    return cells * CELL_SIZE + np.array([-4.575, 5.075])


def rasterize_circles(circles: FloatArray) -> BoolArray:
    """Return a mask of the grid cells whose centre lies within a circle."""
    centres = np.indices((GRID_SIZE, GRID_SIZE)).reshape(2, -1).T * CELL_SIZE + GRID_ORIGIN
    distances = np.linalg.norm(centres[:, None] - circles[:, :2], axis=2)
    return (
        (distances <= np.maximum(circles[:, 2], CELL_SIZE * 0.71))
        .any(axis=1)
        .reshape(GRID_SIZE, GRID_SIZE)
    )


def find_path_cells(grid: BoolArray, rng: np.random.Generator | None = None) -> IntArray | None:
    """Return the cells of a reference path across ``grid``, or ``None`` if no path exists.

    Each endpoint is a random free cell; without ``rng``, the free cell nearest the middle row.
    """
    blocked = _count_occupied_neighbors(grid, 2) > 0
    regions, _ = ndimage.label(~blocked)
    spanning_labels = np.setdiff1d(np.intersect1d(regions[:, 0], regions[:, -1]), [0])
    if not len(spanning_labels):
        return None
    region = regions == max(spanning_labels, key=lambda label: (regions == label).sum())
    start_row, goal_row = (
        rng.choice(rows) if rng else rows[abs(rows - GRID_SIZE / 2).argmin()]
        for rows in (np.flatnonzero(region[:, 0]), np.flatnonzero(region[:, -1]))
    )
    clearance = ndimage.distance_transform_edt(~blocked).ravel()
    penalty = np.where(clearance <= 2, 5 / clearance.clip(1), 0.0)
    source, target, edge_lengths = _build_state_lattice()
    is_usable = region.ravel()[source // 8] & region.ravel()[target // 8]
    edges = (edge_lengths + penalty[target // 8])[is_usable], (source[is_usable], target[is_usable])
    graph = sparse.csr_matrix(edges, shape=(8 * GRID_SIZE**2,) * 2)
    start_nodes = 8 * start_row * GRID_SIZE + np.arange(8)
    goal_nodes = 8 * (goal_row * GRID_SIZE + GRID_SIZE - 1) + np.arange(8)
    cost, predecessors, _ = dijkstra(
        graph, indices=start_nodes, return_predecessors=True, min_only=True
    )
    nodes = [goal_nodes[cost[goal_nodes].argmin()]]
    if np.isinf(cost[nodes[0]]):
        return None
    while predecessors[nodes[-1]] >= 0:
        nodes.append(predecessors[nodes[-1]])
    return np.column_stack(np.divmod(np.array(nodes[::-1]) // 8, GRID_SIZE))


def _generate_solvable_grids(
    fill_fraction: float, pass_count: int, rng: np.random.Generator
) -> Iterator[tuple[BoolArray, IntArray]]:
    """Yield solvable grids and their paths. As few as 0.1% are solvable, so generate in batches."""
    while True:
        grids = rng.random((_BATCH_SIZE, GRID_SIZE, GRID_SIZE), np.float32) < fill_fraction
        grids[:, [0, -1]] = True
        for _ in range(pass_count):
            neighbor_counts = _count_occupied_neighbors(grids, 1) - grids
            grids = (neighbor_counts >= 5) | (grids & (neighbor_counts > 1))
            grids[:, [0, -1]] = True
        free = _count_occupied_neighbors(grids, 2) == 0
        # Prefilter: a path requires adjacent free cells in each pair of consecutive columns.
        for grid in grids[(free[..., 1:] & free[..., :-1]).any(axis=1).all(axis=1)]:
            if (path_cells := find_path_cells(grid, rng)) is not None:
                yield grid, path_cells


def _count_occupied_neighbors(grids: BoolArray, radius: int) -> IntArray:
    """Count the occupied cells within ``radius`` of each cell, over the last two axes."""
    counts = np.pad(grids.astype(np.uint8), [(0, 0)] * (grids.ndim - 2) + [(radius, radius)] * 2)
    counts = functools.reduce(
        np.add, (counts[..., i : i + GRID_SIZE, :] for i in range(2 * radius + 1))
    )
    return functools.reduce(np.add, (counts[..., i : i + GRID_SIZE] for i in range(2 * radius + 1)))


def _create_cylinders(grid: BoolArray) -> FloatArray:
    """Return ``(x, y, radius)`` of the grid's cylinders and of the start enclosure's."""
    start_enclosure = np.zeros((GRID_SIZE, 34), bool)
    start_enclosure[[0, -1]] = start_enclosure[:, 0] = True
    cells = np.argwhere(np.hstack([start_enclosure, grid])) - [0, start_enclosure.shape[1]]
    return np.column_stack([cells * CELL_SIZE + GRID_ORIGIN, np.full(len(cells), CELL_SIZE / 2)])


@functools.cache
def _build_state_lattice() -> tuple[IntArray, IntArray, FloatArray]:
    """Return source, target and length of the (cell, heading) edges that turn up to 45 degrees."""
    row, column, heading, turn_index = np.indices((GRID_SIZE, GRID_SIZE, 8, 3)).reshape(4, -1)
    new_heading = (heading + turn_index - 1) % 8
    new_row, new_column = np.array([row, column]) + _NEIGHBOR_OFFSETS[new_heading].T
    is_inside = (
        (new_row >= 0) & (new_row < GRID_SIZE) & (new_column >= 0) & (new_column < GRID_SIZE)
    )
    source = (row * GRID_SIZE + column) * 8 + heading
    target = (new_row * GRID_SIZE + new_column) * 8 + new_heading
    return (
        source[is_inside],
        target[is_inside],
        np.linalg.norm(_NEIGHBOR_OFFSETS[new_heading], axis=1)[is_inside],
    )
