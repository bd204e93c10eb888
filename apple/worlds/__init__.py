"""World sources: generated BARN worlds, Gazebo files and map_server maps."""

lazy from apple.worlds.barn import generate_worlds
lazy from apple.worlds.gazebo import read_world
lazy from apple.worlds.occupancy import OccupancyMap
lazy from apple.worlds.splits import load_worlds
lazy from apple.worlds.world import RobotSize, World

__all__ = ["OccupancyMap", "RobotSize", "World", "generate_worlds", "load_worlds", "read_world"]
