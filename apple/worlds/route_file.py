"""The YAML file that ``--worlds`` accepts: a map and the routes on it."""

import difflib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from apple.files import read_yaml
from apple.runtime.checks import (
    FloatArray,
    InputError,
    check_array,
    check_choice,
    check_flag,
    check_integer,
)
from apple.worlds import map_server
from apple.worlds.cell_grid import LabeledGrid
from apple.worlds.gazebo import read_obstacles
from apple.worlds.occupancy import OccupancyMap
from apple.worlds.roadmap import Roadmap
from apple.worlds.storage import load_cached_worlds
from apple.worlds.world import RobotSize, World, compute_bounding_box

MAX_ROUTES = 5000
_KEYS = ("map", "routes", "start", "goal", "lengths", "seed", "known", "unknown")
_ROUTE_KEYS = ("start", "goal", "name", "split")
_TEST_ROUTE_INTERVAL = 6
"""One route in this many is for testing, as in BARN."""
_BARN_GOAL_DISTANCE = 10.0
"""The start-to-goal distance in metres to which BARN's time limit applies."""


def read_routes(path: Path, size: RobotSize) -> list[World]:
    """Return a world for each route of a map_server YAML file, or of one that names a ``map``."""
    settings = _read_settings(path)
    map_path = path
    try:
        if "image" not in settings:
            map_path = map_server.resolve_file(path, settings, "map")
        if map_path.suffix.lower() in (".yaml", ".yml"):
            settings = _read_settings(map_path) | settings
            source_path = map_server.resolve_file(map_path, settings, "image")
        else:
            source_path = map_path
        return load_cached_worlds(
            [path, map_path, source_path],
            lambda: _build_worlds(path.stem, source_path, settings, size),
            size,
        )
    except OSError as error:
        raise InputError(f"{path} names a file that cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_settings(path: Path) -> dict[str, Any]:
    settings = read_yaml(path)
    known_keys = (*_KEYS, *map_server.KEYS)
    if not isinstance(settings, dict) or not settings.keys() & {"image", "map"}:
        raise InputError(f"{path} is not a map: it has no image key. Specify a map_server file.")
    for key in settings.keys() - known_keys:
        # map_server ignores other keys, so in its files only misspelled known keys are errors.
        if "map" in settings or difflib.get_close_matches(str(key), known_keys, cutoff=0.8):
            check_choice(f"key in {path}:", key, known_keys)
    return settings


def _build_worlds(
    stem: str, source_path: Path, settings: Mapping[str, Any], size: RobotSize
) -> list[World]:
    rng = np.random.default_rng(check_integer("seed", settings.get("seed", 0), 0, 2**32))
    is_known = check_flag("known", settings.get("known", "image" in settings))
    unknown_mode = check_choice(
        "value of unknown", settings.get("unknown", "wall"), ("wall", "free")
    )
    endpoints = {
        key: _parse_endpoint(key, settings[key]) for key in ("start", "goal") if key in settings
    }
    listed_routes = _parse_listed_routes(settings, endpoints)
    points = [
        route[key][:2]
        for route in listed_routes or [endpoints]
        for key in route.keys() & {"start", "goal"}
    ]
    if "image" in settings:
        labeled_grid = map_server.read_labeled_grid(source_path, settings, unknown_mode == "free")
        base_world = World(name=stem, map=labeled_grid.map, known=is_known)
    else:
        if is_known:
            raise InputError(
                "known: true requires an occupancy map, not a Gazebo world. Remove known."
            )
        base_world = read_obstacles(source_path)
        shapes = base_world.shapes(size.height)
        labeled_grid = LabeledGrid.from_shapes(
            *shapes, compute_bounding_box(*shapes, *points or [np.zeros((0, 2))])
        )
    for point in points:
        _check_clearance(labeled_grid.map, point, size)
    if listed_routes:
        routes = _plan_listed_routes(labeled_grid, size, listed_routes, rng)
    else:
        routes = _sample_routes(labeled_grid, size, settings, endpoints, rng)
    worlds = [
        attrs.evolve(base_world, **{**route, "name": route.get("name", f"{stem}-{i}")})
        for i, route in enumerate(routes)
    ]
    if len({world.name for world in worlds}) < len(worlds):
        raise InputError("Two routes have the same name. Make the names unique.")
    max_path_length = max(world.path_length for world in worlds)
    time_scale = max(math.ceil(2 * max_path_length / _BARN_GOAL_DISTANCE) / 2, 1.0)
    return [attrs.evolve(world, time_scale=time_scale) for world in worlds]


def _check_clearance(occupancy_map: OccupancyMap, point: FloatArray, size: RobotSize) -> None:
    """Raise unless the start or goal ``point`` has the clearance that the planner requires."""
    coordinates = f"({point[0]:g}, {point[1]:g})"
    if not occupancy_map.is_free(point):
        raise InputError(
            f"{coordinates} is in an obstacle, in unknown space or off the map. "
            "Specify starts and goals in metres, in the map's frame."
        )
    if (
        math.sqrt(occupancy_map.gaps[occupancy_map.cells(point)]) * occupancy_map.resolution
        < size.half_width
    ):
        raise InputError(
            f"{coordinates} is within {size.half_width:.2f} m of an obstacle, where the robot's "
            "footprint does not fit. Move it away from the obstacle."
        )


def _parse_endpoint(name: str, value: Any) -> FloatArray:
    """Parse a start as ``(x, y, heading)``, or a goal as ``(x, y)``."""
    if not isinstance(value, list) or len(value) not in (2, 3):
        raise InputError(f"Each {name} must be [x, y] or [x, y, heading], in metres and radians.")
    point = np.append(check_array(name, value, (None,)), 0.0)
    return point[:3] if name == "start" else point[:2]


def _parse_listed_routes(
    settings: Mapping[str, Any], endpoints: dict[str, Any]
) -> list[dict[str, Any]]:
    """Return the listed routes, with ``endpoints`` as defaults; empty if routes are sampled."""
    entries = settings.get("routes", [{}] if len(endpoints) == 2 else 0)
    if not isinstance(entries, list):
        if len(endpoints) == 2:
            raise InputError("With both start and goal there is one route. Remove routes.")
        return []
    check_integer("The number of routes", len(entries), 1, MAX_ROUTES)
    routes = []
    for route_number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or {"start", "goal"} - entry.keys() - endpoints.keys():
            raise InputError(f"Route {route_number} requires {{start: [x, y], goal: [x, y]}}.")
        route = dict(endpoints)
        for key, value in entry.items():
            if check_choice(f"key of route {route_number}:", key, _ROUTE_KEYS) == "split":
                check_choice("split", value, ("train", "test"))
            route[key] = _parse_endpoint(key, value) if key in ("start", "goal") else str(value)
        routes.append(route)
    return routes


def _plan_listed_routes(
    labeled_grid: LabeledGrid,
    size: RobotSize,
    routes: list[dict[str, Any]],
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    """Add the shortest path and the split to each route."""
    for full_resolution in (False, True):
        if unsolved := [route for route in routes if route.get("path") is None]:
            roadmap = Roadmap(labeled_grid, size, full_resolution)
        for route in unsolved:
            route["path"] = roadmap.find_path(route["start"][:2], route["goal"])
            if full_resolution and route["path"] is None:
                raise InputError(
                    f"A robot {2 * size.half_width:.2f} m wide has no path from "
                    f"{route['start'][:2].tolist()} to {route['goal'].tolist()}. Move one of them."
                )
    # Routes with the same endpoints, in either direction, must be in the same split.
    endpoint_pairs = [
        frozenset((tuple(route["start"][:2]), tuple(route["goal"]))) for route in routes
    ]
    unique_pairs = list(dict.fromkeys(endpoint_pairs))
    test_pairs = set()
    if not any("split" in route for route in routes):
        if len(unique_pairs) == 1:
            return routes
        test_pairs = {
            unique_pairs[i] for i in rng.permutation(len(unique_pairs))[::_TEST_ROUTE_INTERVAL]
        }
    return [
        {"split": "test" if pair in test_pairs else "train"} | route
        for route, pair in zip(routes, endpoint_pairs, strict=True)
    ]


def _sample_routes(
    labeled_grid: LabeledGrid,
    size: RobotSize,
    settings: Mapping[str, Any],
    endpoints: dict[str, Any],
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    route_count = check_integer("routes", settings.get("routes", 300), 2, MAX_ROUTES)
    length_range = (
        tuple(check_array("lengths", settings["lengths"], (2,))) if "lengths" in settings else None
    )
    if length_range and not 0 <= length_range[0] < length_range[1]:
        raise InputError("lengths must be [shortest, longest], in metres.")
    test_count = math.ceil(route_count / _TEST_ROUTE_INTERVAL)
    routes_by_split = Roadmap(labeled_grid, size).sample_routes(
        (test_count, route_count - test_count), length_range, rng, **endpoints
    )
    return [
        {"start": start, "goal": goal, "path": path, "split": split}
        for split, routes in zip(("test", "train"), routes_by_split, strict=True)
        for start, goal, path in routes
    ]
