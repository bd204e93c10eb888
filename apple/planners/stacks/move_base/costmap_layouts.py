"""The global costmap of each world: the configured one, or one that covers the world's map."""

from collections.abc import Sequence

import numpy as np

from apple.kernels.jit import Array, Record
from apple.kernels.memory import allocate_aligned, round_up
from apple.planners.costmap.inflation_layer import MAX_SQUARED_DISTANCE
from apple.planners.costmap.metadata import create_metadata
from apple.planners.stacks.move_base.settings import MoveBase
from apple.runtime.checks import InputError
from apple.worlds.occupancy import OccupancyMap, check_grid_size
from apple.worlds.world import World

type _LayoutKey = tuple[OccupancyMap, bool] | None
"""A map and whether it is the static layer; or ``None`` for the configured costmap."""


def create_configured_layout(settings: MoveBase, costmap: str) -> Record:
    """Return the initial metadata of the configured ``"local"`` or ``"global"`` costmap."""
    width, height = settings.cells(costmap)
    resolution = getattr(settings, f"{costmap}_resolution")
    is_local = costmap == "local"
    origin = (0.0, 0.0) if is_local else (-width * resolution / 2, -height * resolution / 2)
    layout = create_metadata(origin, resolution, width, height)
    layout["is_rolling"] = is_local or settings.global_rolling_window
    return layout


class CostmapLayouts:
    """The global costmaps for some worlds. Routes on one map share a layout."""

    def __init__(self, worlds: Sequence[World], settings: MoveBase) -> None:
        self._settings = settings
        keys = dict.fromkeys(map(self._get_key, worlds))
        self._layouts = {key: self._create_layout(key) for key in keys}
        static_size = 0
        for layout_id, (key, layout) in enumerate(self._layouts.items(), 1):
            layout["layout_id"] = layout_id
            layout["static_start"] = static_size
            if key and key[1]:
                static_size += layout["stride"] * round_up(layout["height"], 4)
            layout["static_end"] = static_size
        self.static_layers: Array = allocate_aligned(static_size, np.uint16, MAX_SQUARED_DISTANCE)
        """For each static map, the squared distance from every cell to the nearest occupied one."""
        for key, layout in self._layouts.items():
            if key and key[1]:
                layer = self.static_layers[layout["static_start"] : layout["static_end"]]
                layer = layer.reshape(-1, layout["stride"])[: layout["height"], : layout["width"]]
                np.minimum(key[0].gaps, MAX_SQUARED_DISTANCE, out=layer)
        for world in worlds:
            self._check_goal_inside(world)

    def get_all(self) -> list[Record]:
        """Return the metadata of every layout."""
        return list(self._layouts.values())

    def has_static_map(self, world: World) -> bool:
        """Return whether the world's map is the static layer, on which the robot is localised."""
        return bool(world.map and world.known and self._settings.static_map)

    def create_metadata(self, world: World, odom_origin: Sequence[float]) -> Record:
        """Return the world's global costmap in odom, given odom's origin in the world frame."""
        key = self._get_key(world)
        metadata = self._layouts[key].copy()
        if key:
            metadata["origin_x"] -= odom_origin[0]
            metadata["origin_y"] -= odom_origin[1]
        return metadata

    def _get_key(self, world: World) -> _LayoutKey:
        is_static = self.has_static_map(world)
        if world.map is None or (self._settings.global_rolling_window and not is_static):
            return None
        return world.map, is_static

    def _create_layout(self, key: _LayoutKey) -> Record:
        if key is None:
            return create_configured_layout(self._settings, "global")
        occupancy_map, is_static = key
        resolution = occupancy_map.resolution if is_static else self._settings.global_resolution
        size = np.ptp(occupancy_map.bounds, axis=0)
        width, height = np.rint(size / resolution).astype(int).clip(8).tolist()
        check_grid_size(width, height)
        layout = create_metadata(occupancy_map.origin, resolution, width, height)
        # navfn's limits grow with the map, whose unknown border has been cropped.
        layout["max_iterations"] = width * height
        layout["max_path_points"] = 8 * (width + height)
        return layout

    def _check_goal_inside(self, world: World) -> None:
        width, height = self._settings.global_width, self._settings.global_height
        max_offset = np.array([width, height]) / 2 - 2 * self._settings.global_resolution
        if self._get_key(world) is None and (abs(world.goal - world.start[:2]) >= max_offset).any():
            raise InputError(
                f"The goal of world {world.name} lies outside the global costmap, which is "
                f"{width:g} x {height:g} m around the start. Raise MoveBase.global_width and "
                "MoveBase.global_height, or choose shorter routes."
            )
