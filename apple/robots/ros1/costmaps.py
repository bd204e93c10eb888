"""How costmap_2d 1.17 reads a costmap's parameters, and which of them are simulated."""

import math
import re
from typing import Any

import attrs

from apple.planners.costmap.settings import LAYER_PARAMETERS, MAX_INFLATION_CELLS
from apple.robots.ros1.parameter_server import ParameterServer, parse_number
from apple.runtime.checks import InputError

MAX_CORNERS = 200
_STATIC, _OBSTACLES, _VOXELS, _INFLATION = (
    f"costmap_2d::{layer_type}Layer" for layer_type in ("Static", "Obstacle", "Voxel", "Inflation")
)
Polygon = tuple[tuple[float, float], ...]


@attrs.define(kw_only=True)
class Costmap:
    """One costmap, in metres and hertz. The defaults stand for a layer that is absent."""

    footprint: Polygon
    padding: float
    width: int
    height: int
    resolution: float
    frequency: float
    rolling: bool
    static: bool = False
    obstacle_layer: str = ""
    obstacle_range: float = 0.0
    raytrace_range: float = 0.0
    inf_is_valid: bool = False
    inflation_layer: str = ""
    inflation_radius: float = 0.0
    cost_scaling_factor: float = 10.0


def read_costmaps(server: ParameterServer) -> tuple[dict[str, Any], Costmap, Costmap]:
    """Return the costmaps' arguments of :class:`~apple.MoveBase`, and both costmaps."""
    local_costmap = _read_costmap(server, "local_costmap")
    global_costmap = _read_costmap(server, "global_costmap")
    sensing_costmap = local_costmap if local_costmap.obstacle_layer else global_costmap
    values = {
        "footprint": local_costmap.footprint,
        "footprint_padding": local_costmap.padding,
        "local_update_frequency": local_costmap.frequency,
        "local_width": local_costmap.width,
        "local_height": local_costmap.height,
        "local_resolution": local_costmap.resolution,
        "obstacle_range": sensing_costmap.obstacle_range,
        "raytrace_range": sensing_costmap.raytrace_range,
        "inf_is_valid": sensing_costmap.inf_is_valid,
        "global_update_frequency": global_costmap.frequency,
        "global_obstacle_layer": bool(global_costmap.obstacle_layer),
        "global_rolling_window": global_costmap.rolling,
        "static_map": global_costmap.static,
    }
    if not global_costmap.static or global_costmap.rolling:  # Otherwise the map sets these.
        values |= {
            f"global_{x}": getattr(global_costmap, x) for x in ("width", "height", "resolution")
        }
    for name in LAYER_PARAMETERS:
        if getattr(global_costmap, name) != getattr(local_costmap, name):
            values[f"global_{name}"] = getattr(global_costmap, name)

    shared_fields = ["footprint", "padding"]
    shared_fields += ["obstacle_range", "raytrace_range"] * (
        sensing_costmap is local_costmap and bool(global_costmap.obstacle_layer)
    )
    if differing_fields := [
        name
        for name in shared_fields
        if getattr(local_costmap, name) != getattr(global_costmap, name)
    ]:
        server.add_caveat(
            f"The costmaps differ in {', '.join(differing_fields)}; both get the local one's."
        )
    if not sensing_costmap.obstacle_layer:
        raise InputError(
            "Neither costmap has an obstacle layer with observation_sources, so the robot would be "
            "blind. Add the file that has them, often costmap_common_params.yaml."
        )
    if not local_costmap.obstacle_layer:
        server.add_caveat(
            "The local costmap has no sensor, but is simulated with the global one's."
        )
    if local_costmap.static:
        server.add_caveat(
            "The local costmap's static layer is not simulated: it holds what is seen."
        )
    if not local_costmap.rolling:
        server.add_caveat("local_costmap/rolling_window is false, but is simulated as true.")
    return values, local_costmap, global_costmap


def _read_costmap(server: ParameterServer, name: str) -> Costmap:
    def read_side_length(key: str) -> int:  # move_base rounds these to whole metres.
        return math.floor(server.get_number(f"{name}/{key}", default=10) + 0.5)

    costmap = Costmap(
        footprint=_read_footprint(server, name),
        padding=server.get_number(f"{name}/footprint_padding", default=0.01),
        width=read_side_length("width"),
        height=read_side_length("height"),
        resolution=server.get_number(f"{name}/resolution", default=0.05),
        frequency=server.get_number(f"{name}/update_frequency", default=5.0, high=100),
        rolling=server.get_flag(f"{name}/rolling_window", default=False),
    )
    layers = server.get_plugins(f"{name}/plugins")
    is_legacy = layers is None
    if layers is None:  # Before Hydro, costmaps had these layers and no others.
        layers = [("static_layer", _STATIC)] * server.get_flag(f"{name}/static_map", default=False)
        layers += [("obstacle_layer", _OBSTACLES), ("inflation_layer", _INFLATION)]
    for layer, layer_type in layers:
        namespace = f"{name}/{layer}"
        if not server.get_flag(f"{namespace}/enabled", default=True):
            continue
        if layer_type == _STATIC:
            costmap.static = True
        elif layer_type == _INFLATION and not costmap.inflation_layer:
            _read_inflation(server, name, layer, costmap)
        elif layer_type in (_OBSTACLES, _VOXELS) or "observation_sources" in server.list_children(
            namespace
        ):
            if layer_type not in (_OBSTACLES, _VOXELS):
                server.add_caveat(
                    f"The layer {layer} ({layer_type}) is simulated as an ObstacleLayer."
                )
            _read_obstacles(server, name, layer, is_legacy, layer_type == _OBSTACLES, costmap)
        else:
            server.add_caveat(f"The layer {layer} ({layer_type}) is not simulated.")
    return costmap


def _read_footprint(server: ParameterServer, name: str) -> Polygon:
    found = server.find_setting(f"{name}/footprint", "footprint")
    if not found or found[1].value in ("", "[]", []):
        if not server.find_setting(f"{name}/robot_radius", "robot_radius"):
            server.add_caveat(f"{name} has no footprint or robot_radius; move_base assumes 0.46 m.")
        radius = server.get_number(f"{name}/robot_radius", "robot_radius", default=0.46, high=10)
        angles = (i * math.pi / 8 for i in range(16))
        return tuple((radius * math.cos(x), radius * math.sin(x)) for x in angles)
    key, setting = found
    corners = setting.value
    if isinstance(corners, str) and re.fullmatch(r"\s*\[[\s,]*(\[[^][]*\][\s,]*)*\]\s*", corners):
        corners = [x.replace(",", " ").split() for x in re.findall(r"\[([^][]*)\]", corners)]
    if not (
        isinstance(corners, list)
        and 3 <= len(corners) <= MAX_CORNERS
        and all(isinstance(corner, list) and len(corner) == 2 for corner in corners)
    ):
        raise InputError(
            f"{setting.source_location}: {key} must be 3 to {MAX_CORNERS} corners, as in "
            "[[0.2, 0.1], [-0.2, 0.1], [-0.2, -0.1], [0.2, -0.1]]."
        )
    return tuple((parse_number(key, x, setting), parse_number(key, y, setting)) for x, y in corners)


def _read_inflation(server: ParameterServer, name: str, layer: str, costmap: Costmap) -> None:
    def read_number(key: str, default: float, high: float) -> float:
        # A value on the costmap itself is copied over the layer's.
        return server.get_number(
            f"{name}/{key}", f"{name}/{layer}/{key}", default=default, high=high
        )

    max_radius = min(5.0, MAX_INFLATION_CELLS * costmap.resolution)
    costmap.inflation_layer = layer
    costmap.inflation_radius = read_number("inflation_radius", 0.55, max_radius)
    costmap.cost_scaling_factor = read_number("cost_scaling_factor", 10.0, 100)


def _read_obstacles(
    server: ParameterServer,
    name: str,
    layer: str,
    is_legacy: bool,
    is_costmap_copied: bool,
    costmap: Costmap,
) -> None:
    """Take the ranges of the first lidar, or of the first sensor if there is no lidar.

    Without ``plugins`` (``is_legacy``), sensors move from the costmap into the layer. Ranges on
    the costmap override a flat layer's (``is_costmap_copied``), and are a fallback for other types.
    """
    namespaces = [name] * is_legacy + [f"{name}/{layer}"]

    def get_sensor_key(source: str, key: str) -> str:
        namespace = next(
            (x for x in namespaces if source in server.list_children(x)), namespaces[-1]
        )
        return f"{namespace}/{source}/{key}"

    sources = server.get_text(*(f"{x}/observation_sources" for x in namespaces)).split()
    data_types = {
        x: server.get_text(get_sensor_key(x, "data_type"), default="PointCloud") for x in sources
    }
    marking_sources = [
        x for x in sources if server.get_flag(get_sensor_key(x, "marking"), default=True)
    ]
    lidar = min(marking_sources, key=lambda x: data_types[x] != "LaserScan", default=None)
    lidar = None if costmap.obstacle_layer else lidar
    for source in sources:
        if source != lidar:
            server.add_caveat(f"The sensor {source} ({data_types[source]}) is not simulated.")
    if lidar is None:
        return
    if data_types[lidar] != "LaserScan":
        server.add_caveat(
            f"The sensor {lidar} ({data_types[lidar]}) is simulated as a planar lidar."
        )
    if not server.get_flag(get_sensor_key(lidar, "clearing"), default=False):
        server.add_caveat(f"The sensor {lidar} has clearing: false, but is simulated as clearing.")
    if server.get_number(get_sensor_key(lidar, "observation_persistence"), default=0):
        server.add_caveat(f"The observation_persistence of the sensor {lidar} is not simulated.")
    if not server.get_flag(f"{name}/{layer}/footprint_clearing_enabled", default=True):
        server.add_caveat(
            f"footprint_clearing_enabled is false in {layer}, but is simulated as true."
        )
    if server.get_number(f"{name}/{layer}/combination_method", default=1) != 1:
        server.add_caveat(f"The combination_method of {layer} is simulated as 1, the maximum.")
    prefixes = [f"{name}/", f"{name}/{layer}/"][:: 1 if is_costmap_copied else -1]
    for key, default in (("obstacle_range", 2.5), ("raytrace_range", 3.0)):
        keys = [get_sensor_key(lidar, key), *(namespace + key for namespace in prefixes), key]
        setattr(costmap, key, server.get_number(*keys, default=default, high=100))
    costmap.inf_is_valid = server.get_flag(get_sensor_key(lidar, "inf_is_valid"), default=False)
    costmap.obstacle_layer = layer
