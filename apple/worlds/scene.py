"""The geometry of a world as JSON, for rendering."""

from typing import Any

import numpy as np

from apple.runtime.checks import FloatArray
from apple.worlds.world import World, compute_bounding_box, compute_box_corners

_MAX_FULL_VIEW_SIZE = 20.0
"""A world up to this size, in metres, is shown completely."""
_VIEW_MARGIN = 2.5
"""Metres of margin around the route in the view of a larger world."""
_CULLING_MARGIN = 15.0
"""Metres beyond the view to include obstacles, for other aspect ratios and a tracking camera."""


def serialize_scene(
    world: World, robot_height: float, visited_points: FloatArray | None = None
) -> dict[str, Any]:
    """Return the geometry near a world's route and near any ``visited_points``, as JSON.

    ``view`` is the minimum and maximum corner shown, and ``polygons`` are rows of corners. Shapes
    that a robot of ``robot_height`` passes over or under are omitted.
    """
    circles, boxes = world.shapes(robot_height)
    route = world.route if visited_points is None else np.vstack([world.route, visited_points])
    view = compute_bounding_box(
        circles, boxes, route, *([world.map.walls[:, 0]] if world.map else [])
    )
    if np.ptp(view, axis=0).max() > _MAX_FULL_VIEW_SIZE:
        view = np.array([route.min(axis=0) - _VIEW_MARGIN, route.max(axis=0) + _VIEW_MARGIN])
    min_corner = view[0] - _CULLING_MARGIN
    max_corner = view[1] + _CULLING_MARGIN
    polygons = compute_box_corners(np.vstack([boxes, *([world.map.boxes] if world.map else [])]))
    polygons = polygons[
        ((polygons.max(axis=1) > min_corner) & (polygons.min(axis=1) < max_corner)).all(axis=1)
    ]
    centres = circles[:, :2]
    radii = circles[:, 2:]
    return {
        "name": world.name,
        "circles": circles[
            ((centres + radii > min_corner) & (centres - radii < max_corner)).all(axis=1)
        ]
        .round(3)
        .tolist(),
        "polygons": polygons.round(3).tolist(),
        "view": view.round(3).tolist(),
        "start": world.start.tolist(),
        "goal": world.goal.tolist(),
    }
