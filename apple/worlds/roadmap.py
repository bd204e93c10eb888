"""A graph of a robot's collision-free positions on a map, for shortest paths and sampling."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from apple.runtime.checks import BoolArray, FloatArray, InputError, IntArray
from apple.worlds.cell_grid import FREE, OCCUPIED, LabeledGrid, find_bounding_slices
from apple.worlds.world import RobotSize

Route = tuple[FloatArray, FloatArray, FloatArray]
"""A start ``(x, y, heading)``, a goal, and the corners of the shortest path between them."""
_MAX_NODE_SPACING = 0.15
"""The maximum distance between adjacent nodes in metres, unless ``_MAX_NODE_COUNT`` binds."""
_TARGET_NODE_COUNT = 20_000
_MAX_NODE_COUNT = 4_000_000
_ENDPOINT_MARGIN = 0.1
"""Metres of clearance beyond the robot's radius at a sampled start or goal."""
_MAX_SHORTCUT_POINTS = 60
"""The number of path points that one shortcut may skip."""
_MIN_GOAL_DISTANCE = 1.2
"""The minimum start-to-goal distance in metres; BARN's goal radius is 1 m."""
_DEFAULT_LENGTH_RANGE = (3.0, 15.0)
_ENDPOINT_TOLERANCE = 0.5
"""Endpoints within this many metres count as equal. Short routes use a smaller tolerance."""
_ATTEMPTS_PER_ROUTE = 4


class Roadmap:
    """An 8-connected lattice of the positions at which a robot is collision-free.

    On a large map the nodes are a few cells apart, which can disconnect a narrow passage.
    ``full_resolution`` uses the smallest spacing that ``_MAX_NODE_COUNT`` allows.
    """

    def __init__(
        self, labeled_grid: LabeledGrid, size: RobotSize, full_resolution: bool = False
    ) -> None:
        self._labels = labeled_grid.labels
        self._map = labeled_grid.map
        self._size = size
        resolution = self._map.resolution
        passable = self._has_clearance(self._map.gaps, size.half_width)
        passable_count = np.count_nonzero(passable)
        preferred_stride = (
            1
            if full_resolution
            else min(
                round(_MAX_NODE_SPACING / resolution),
                math.ceil((passable_count / _TARGET_NODE_COUNT) ** 0.5),
            )
        )
        stride = max(preferred_stride, math.ceil((passable_count / _MAX_NODE_COUNT) ** 0.5), 1)
        nodes = passable[::stride, ::stride]
        rows, columns = self._cells = tuple(stride * axis for axis in np.nonzero(nodes))
        self._points = self._map.origin + (np.column_stack([columns, rows]) + 0.5) * resolution
        node_indices = np.zeros(nodes.shape, np.int32)
        node_indices[nodes] = np.arange(len(rows))
        padded = np.pad(passable, stride)
        edges = []
        for dy, dx in ((0, 1), (1, -1), (1, 0), (1, 1)):
            is_connected = np.ones(len(rows), bool)
            for i in range(1, stride + 1):
                is_connected &= padded[rows + stride + i * dy, columns + stride + i * dx]
            sources = np.flatnonzero(is_connected).astype(np.int32)
            targets = node_indices[rows[sources] // stride + dy, columns[sources] // stride + dx]
            edge_lengths = np.full(len(sources), math.hypot(dx, dy) * stride * resolution)
            edges += [(edge_lengths, sources, targets), (edge_lengths, targets, sources)]
        edge_lengths, sources, targets = map(np.concatenate, zip(*edges, strict=True))
        self._graph = sparse.csr_matrix((edge_lengths, (sources, targets)), (len(rows), len(rows)))

    def find_path(self, start: FloatArray, goal: FloatArray) -> FloatArray | None:
        """Return the corners of the shortest path from ``start`` to ``goal``, if one exists."""
        start_node = self._find_nearest_node(start)
        goal_node = self._find_nearest_node(goal)
        if start_node is None or goal_node is None:
            return None
        # A bounded search is faster, and usually reaches the goal.
        for max_distance in (2 * math.dist(start, goal) + 5, math.inf):
            distances, predecessors = self._run_dijkstra(start_node, max_distance)
            if distances[goal_node] < math.inf:
                return self._extract_path(predecessors, goal_node, start, goal)
        return None

    def sample_routes(
        self,
        counts: tuple[int, int],
        length_range: tuple[float, float] | None,
        rng: np.random.Generator,
        start: FloatArray | None = None,
        goal: FloatArray | None = None,
    ) -> tuple[list[Route], list[Route]]:
        """Return up to ``counts[0]`` test routes and up to ``counts[1]`` training routes.

        No training route has both endpoints near those of a test route, in either direction.
        Without ``length_range``, routes are about 3 to 15 m long, or shorter on a small map.
        One of ``start`` and ``goal`` may be fixed.
        """
        fixed_point = goal if start is None else start[:2]
        samples = self._sample_endpoints(
            max(sum(counts), 20) * _ATTEMPTS_PER_ROUTE, length_range, rng, fixed_point
        )
        test_routes: list[Route] = []
        train_routes: list[Route] = []
        test_endpoints = np.empty((0, 2, 2))
        for predecessors, goal_node, endpoints in samples:
            is_test = len(test_routes) < counts[0]
            tolerance = min(_ENDPOINT_TOLERANCE, math.dist(*endpoints) / 6)
            is_near = np.linalg.norm(test_endpoints - endpoints, axis=2) <= tolerance
            if not is_test and is_near.all(axis=1).any():
                continue
            path = self._extract_path(predecessors, goal_node, *endpoints)
            heading = rng.uniform(-math.pi, math.pi)
            length = _compute_arc_lengths(np.vstack([endpoints[0], path, endpoints[1]]))[-1]
            if length_range and length < length_range[0]:
                continue
            if is_test:
                test_endpoints = np.concatenate([test_endpoints, [endpoints, endpoints[::-1]]])
            if goal is not None:
                endpoints = endpoints[::-1]
                path = path[::-1]
            route = np.append(endpoints[0], heading) if start is None else start, endpoints[1], path
            (test_routes if is_test else train_routes).append(route)
            if len(train_routes) == counts[1]:
                break
        if not train_routes:
            raise InputError(
                "The map has too little free space to sample routes for a robot "
                f"{2 * self._size.half_width:.2f} m wide, with "
                f"{self._size.radius + _ENDPOINT_MARGIN:.2f} m of clearance at both endpoints. "
                "Check its resolution and negate, change lengths or routes, or list the routes."
            )
        return test_routes, train_routes

    def _sample_endpoints(
        self,
        attempt_count: int,
        length_range: tuple[float, float] | None,
        rng: np.random.Generator,
        fixed_point: FloatArray | None,
    ) -> Iterator[tuple[IntArray, int, FloatArray]]:
        """Yield the predecessors, goal node and endpoints of each successful sampling attempt."""
        candidate_nodes: IntArray = np.flatnonzero(
            self._has_clearance(self._map.gaps[self._cells], self._size.radius + _ENDPOINT_MARGIN)
            & (self._labels[self._cells] == FREE)
        )
        start_node = None if fixed_point is None else self._find_nearest_node(fixed_point)
        if not len(candidate_nodes) or (fixed_point is not None and start_node is None):
            return
        if fixed_point is None:
            candidate_nodes = self._select_main_component(candidate_nodes)
        for attempt in range(attempt_count):
            if fixed_point is None:
                start_node = int(rng.choice(candidate_nodes))
            if fixed_point is None or attempt == 0:
                distances, predecessors = self._run_dijkstra(
                    start_node, (length_range or _DEFAULT_LENGTH_RANGE)[1]
                )
                start_point = self._points[start_node] if fixed_point is None else fixed_point
                nearby_nodes = candidate_nodes[distances[candidate_nodes] < math.inf]
                nearby_nodes = nearby_nodes[
                    np.linalg.norm(self._points[nearby_nodes] - start_point, axis=1)
                    >= _MIN_GOAL_DISTANCE
                ]
                min_length = min(
                    _DEFAULT_LENGTH_RANGE[0], 0.7 * float(distances[nearby_nodes].max(initial=0))
                )
                nearby_nodes = nearby_nodes[
                    distances[nearby_nodes] >= (length_range[0] if length_range else min_length)
                ]
            if len(nearby_nodes):
                goal_node = int(rng.choice(nearby_nodes))
                yield predecessors, goal_node, np.array([start_point, self._points[goal_node]])

    def _select_main_component(self, candidate_nodes: IntArray) -> IntArray:
        """Keep the largest connected component; nodes beyond the outer walls have weight 0.1."""
        _, components = connected_components(self._graph, connection="strong")
        is_interior = np.zeros(self._map.solid.shape, bool)
        is_interior[find_bounding_slices(self._labels == OCCUPIED)] = True
        weights = np.where(is_interior[self._cells][candidate_nodes], 1.0, 0.1)
        components = components[candidate_nodes]
        return candidate_nodes[components == np.bincount(components, weights).argmax()]

    def _has_clearance(self, squared_distances: IntArray, clearance: float) -> BoolArray:
        """Return where the nearest face of a solid cell is at least ``clearance`` metres away."""
        return squared_distances >= np.float32((clearance / self._map.resolution + 0.5) ** 2 - 1e-3)

    def _has_segment_clearance(
        self, point: FloatArray, targets: FloatArray, clearance: float
    ) -> BoolArray:
        """Return whether each segment from ``point`` to ``targets`` has ``clearance`` metres."""
        sample_count = math.ceil(abs(targets - point).max(initial=0) / self._map.resolution) + 2
        lines = point + np.linspace(0, 1, sample_count)[:, None, None] * (targets - point)
        return np.asarray(
            self._has_clearance(self._map.gaps[self._map.cells(lines)], clearance).all(axis=0)
        )

    def _find_nearest_node(self, point: FloatArray) -> int | None:
        """Return the nearest node within the search radius and in line of sight, if any."""
        search_radius = self._size.half_width + 2 * _MAX_NODE_SPACING + self._map.resolution
        node_ys = self._points[:, 1]  # Nodes are sorted by y.
        band = np.arange(
            *np.searchsorted(node_ys, point[1] + np.array([-search_radius, search_radius]))
        )
        distances = np.linalg.norm(self._points[band] - point, axis=1)
        nearby_nodes = band[np.argsort(distances)[: np.count_nonzero(distances <= search_radius)]]
        nearby_nodes = nearby_nodes[
            self._has_segment_clearance(point, self._points[nearby_nodes], 0.0)
        ]
        return int(nearby_nodes[0]) if len(nearby_nodes) else None

    def _run_dijkstra(self, node: int | None, max_distance: float) -> tuple[FloatArray, IntArray]:
        return dijkstra(self._graph, indices=node, limit=max_distance, return_predecessors=True)

    def _extract_path(
        self, predecessors: IntArray, goal_node: int, start: FloatArray, goal: FloatArray
    ) -> FloatArray:
        """Backtrack from ``goal_node``, then shortcut the path in both directions."""
        nodes = [goal_node]
        while predecessors[nodes[-1]] >= 0:
            nodes.append(predecessors[nodes[-1]])
        path = np.vstack([start, self._points[nodes[::-1]], goal])
        previous_length = math.inf
        while len(path) > 2 and _compute_arc_lengths(path)[-1] < 0.995 * previous_length:
            previous_length = _compute_arc_lengths(path)[-1]
            path = self._shortcut_path(self._shortcut_path(path)[::-1])[::-1]
        return path[1:-1]

    def _shortcut_path(self, path: FloatArray) -> FloatArray:
        """Connect each corner to the furthest path point that a collision-free segment reaches."""
        arc_lengths = _compute_arc_lengths(path)
        sample_lengths = np.union1d(arc_lengths, np.arange(0, arc_lengths[-1], _MAX_NODE_SPACING))
        points = np.column_stack([np.interp(sample_lengths, arc_lengths, axis) for axis in path.T])
        kept_indices = [0]
        clearance = max(self._size.half_width - self._map.resolution / 2, 0.0)
        while kept_indices[-1] < len(points) - 1:
            is_clear = self._has_segment_clearance(
                points[kept_indices[-1]],
                points[kept_indices[-1] + 1 :][:_MAX_SHORTCUT_POINTS],
                clearance,
            )
            kept_indices.append(kept_indices[-1] + 1 + int(np.flatnonzero(is_clear).max(initial=0)))
        return points[kept_indices]


def _compute_arc_lengths(path: FloatArray) -> FloatArray:
    """Return the cumulative arc length at each point of ``path``, in metres."""
    return np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
