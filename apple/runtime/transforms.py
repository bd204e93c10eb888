"""The transform tree, and geometry in the robot's frame.

tf2's Python module is compiled for the system's interpreter, and only the latest transforms are
needed, so the tree is built directly from the messages.
"""

from __future__ import annotations

import math
import time
from typing import Any, Iterable, NamedTuple

import numpy as np

from .checks import FloatArray
from .client import RosError


class _Edge(NamedTuple):
    parent_frame: str
    transform: Any
    receive_time: float
    """In ``time.monotonic`` seconds; infinite for a static transform."""


class TransformTree:
    """The latest transform of each frame to its parent."""

    def __init__(self) -> None:
        self._edges: dict[str, _Edge] = {}

    def add_transforms(self, messages: Iterable[Any], is_static: bool) -> None:
        """Store ``geometry_msgs/TransformStamped`` messages. Invalid ones are ignored."""
        receive_time = math.inf if is_static else time.monotonic()
        for message in messages:
            t = message.transform.translation
            q = message.transform.rotation
            if math.isfinite(t.x + t.y + t.z) and 0.5 < q.x**2 + q.y**2 + q.z**2 + q.w**2 < 2:
                edge = _Edge(message.header.frame_id.lstrip("/"), message.transform, receive_time)
                self._edges[message.child_frame_id.lstrip("/")] = edge

    def get_matrix(self, target_frame: str, source_frame: str) -> FloatArray:
        """Return the 4 x 4 matrix that takes points from ``source_frame`` to ``target_frame``."""
        target_chain, source_chain = self._find_chains(target_frame, source_frame)
        return np.linalg.solve(_compose_edges(target_chain), _compose_edges(source_chain))

    def get_age(self, target_frame: str, source_frame: str) -> float:
        """Return the age in wall seconds of the oldest dynamic transform between two frames."""
        target_chain, source_chain = self._find_chains(target_frame, source_frame)
        receive_times = (edge.receive_time for edge in target_chain + source_chain)
        return time.monotonic() - min(receive_times, default=math.inf)

    def _find_chains(self, target_frame: str, source_frame: str) -> list[list[_Edge]]:
        """Return the edges from each frame up to their lowest common ancestor."""
        paths = [self._find_ancestors(target_frame), self._find_ancestors(source_frame)]
        ancestor = next((frame for frame in paths[0] if frame in paths[1]), None)
        if ancestor is None:
            raise RosError(
                f"tf has no transform from {source_frame!r} to {target_frame!r}. Publish one."
            )
        return [[self._edges[x] for x in path[: path.index(ancestor)]] for path in paths]

    def _find_ancestors(self, frame: str) -> list[str]:
        path = [frame.lstrip("/")]
        while path[-1] in self._edges and self._edges[path[-1]].parent_frame not in path:
            path.append(self._edges[path[-1]].parent_frame)
        return path


def compute_pose_matrix(position: Any, rotation: Any) -> FloatArray:
    """Return the 4 x 4 matrix of a message's position and quaternion."""
    x, y, z, w = (getattr(rotation, axis) for axis in "xyzw")
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * (w * cross + cross @ cross) / (x * x + y * y + z * z + w * w or 1.0)
    matrix[:3, 3] = position.x, position.y, position.z
    return matrix


def get_planar_pose(matrix: FloatArray) -> tuple[float, float, float]:
    """Return a 4 x 4 matrix as ``(x, y, yaw)``."""
    return float(matrix[0, 3]), float(matrix[1, 3]), math.atan2(matrix[1, 0], matrix[0, 0])


def set_planar_pose(position: Any, rotation: Any, x: float, y: float, yaw: float) -> None:
    """Write a planar pose into a message's position and quaternion."""
    position.x = float(x)
    position.y = float(y)
    rotation.z = math.sin(yaw / 2)
    rotation.w = math.cos(yaw / 2)


def crop_plan(points: FloatArray, to_robot: FloatArray, length: float) -> FloatArray:
    """Return at least ``length`` metres of a plan from its nearest point, in the robot's frame."""
    points = points @ to_robot[:2, :2].T + to_robot[:2, 3]
    points = points[np.linalg.norm(points, axis=1).argmin() :]
    distances = np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))
    return points[: np.searchsorted(distances, length) + 2]


def compute_inscribed_radius(corners: FloatArray) -> float:
    """Return the distance from the origin to the nearest edge of a polygon, shape ``(n, 2)``."""
    edges = np.roll(corners, -1, axis=0) - corners
    fractions = -(corners * edges).sum(axis=1) / np.maximum((edges**2).sum(axis=1), 1e-30)
    return float(np.linalg.norm(corners + fractions.clip(0, 1)[:, None] * edges, axis=1).min())


def _compose_edges(edges: list[_Edge]) -> FloatArray:
    matrix = np.eye(4)
    for edge in edges:
        matrix = compute_pose_matrix(edge.transform.translation, edge.transform.rotation) @ matrix
    return matrix
