"""Routes to the goal, planned on the ground-truth geometry of a world."""

import math

import numpy as np
from scipy import sparse, spatial

from apple.runtime.checks import FloatArray
from apple.worlds.world import World, collect_walls, subdivide_segments

_MIN_RESOLUTION_METERS = 0.05
_MAX_CELL_COUNT = 400_000
_GRID_MARGIN_METERS = 1.0
"""The padding of the grid around the world's geometry."""
_MAX_DETOUR_METERS = 4.0
"""In a large world, the padding of the searched box around the reference path."""
_COST_DOUBLING_CLEARANCE = 0.15
"""The clearance, in metres, at which the cost per metre doubles."""


class RoutePlanner:
    """Clearance-weighted shortest paths from every grid cell to the goal, in the world frame.

    Args:
        world: The obstacles and the goal.
        half_width: Metres from the robot's centre to its side.
        height: The robot's height, in metres.
    """

    def __init__(self, world: World, half_width: float, height: float = 0.4) -> None:
        circles, boxes = world.shapes(height)
        walls = collect_walls(boxes, world.map)
        corners = np.vstack([circles[:, :2], walls[:, 0], world.start[:2], world.goal])
        if len(walls) or np.ptp(corners, axis=0).max() > 5 * _MAX_DETOUR_METERS:
            corners = np.array(
                [
                    world.route.min(axis=0) - _MAX_DETOUR_METERS,
                    world.route.max(axis=0) + _MAX_DETOUR_METERS,
                ]
            )
        self._origin = corners.min(axis=0) - _GRID_MARGIN_METERS
        size = corners.max(axis=0) + _GRID_MARGIN_METERS - self._origin
        self._resolution = max(_MIN_RESOLUTION_METERS, math.sqrt(size.prod() / _MAX_CELL_COUNT))
        self._shape = tuple(np.ceil(size / self._resolution).astype(int))
        self._cell_positions = (
            self._origin + self._resolution * np.indices(self._shape).reshape(2, -1).T
        )
        self._clearances = np.full(len(self._cell_positions), np.inf)
        overlaps_grid = (walls.max(axis=1) > self._origin) & (
            walls.min(axis=1) < self._origin + size
        )
        wall_points = subdivide_segments(
            walls[overlaps_grid.all(axis=1)], _MIN_RESOLUTION_METERS
        ).reshape(-1, 2)
        circles = np.vstack([circles, np.pad(wall_points, ((0, 0), (0, 1)))])
        for radius in np.unique(radii := circles[:, 2].round(2)):
            tree = spatial.KDTree(circles[radii == radius, :2])
            distances, _ = tree.query(
                self._cell_positions, distance_upper_bound=radius + half_width + 1
            )
            self._clearances = np.minimum(self._clearances, distances - radius - half_width)
        cost = 1 + (_COST_DOUBLING_CLEARANCE / self._clearances.clip(0.005)) ** 2
        cells = np.arange(len(cost)).reshape(self._shape)
        edges = []
        for sources, targets, length in (
            (cells[:-1], cells[1:], 1),
            (cells[:, :-1], cells[:, 1:], 1),
            (cells[:-1, :-1], cells[1:, 1:], math.sqrt(2)),
            (cells[:-1, 1:], cells[1:, :-1], math.sqrt(2)),
        ):
            is_traversable = np.minimum(
                self._clearances[sources], self._clearances[targets]
            ) > -min(self._resolution, half_width / 2)
            edges.append(
                (
                    length * (cost[sources] + cost[targets])[is_traversable],
                    sources[is_traversable],
                    targets[is_traversable],
                )
            )
        weights, sources, targets = map(np.concatenate, zip(*edges, strict=True))
        graph = sparse.csr_matrix((weights, (sources, targets)), (len(cost), len(cost)))
        _, self._next_cells = sparse.csgraph.dijkstra(
            graph,
            directed=False,
            indices=self._get_cell_index(world.goal),
            return_predecessors=True,
        )

    def get_lookahead_point(
        self, position: FloatArray, distance: float
    ) -> tuple[FloatArray, float]:
        """Return the point ``distance`` metres along the route, and the minimum clearance to it.

        Clearance is in metres from the robot's side. Without a route, the point is ``position``.
        """
        cells = [self._get_cell_index(position)]
        while len(cells) * self._resolution < distance and self._next_cells[cells[-1]] >= 0:
            cells.append(self._next_cells[cells[-1]])
        point = self._cell_positions[cells[-3:]].mean(axis=0) if len(cells) > 1 else position
        return point, float(self._clearances[cells].min())

    def _get_cell_index(self, position: FloatArray) -> int:
        index = np.rint((position - self._origin) / self._resolution).astype(int)
        return int(np.ravel_multi_index(tuple(index), self._shape, mode="clip"))
