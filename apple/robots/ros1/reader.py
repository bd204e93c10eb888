"""From move_base's files to a robot."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from apple.planners.controllers.trajectory_planner.settings import PlannerSettings
from apple.planners.costmap.settings import LAYER_PARAMETERS
from apple.planners.stacks.move_base.settings import MoveBase
from apple.robots.robot import Imperfections, Lidar, Robot, Wheels
from apple.robots.ros1 import trajectory_planner
from apple.robots.ros1.costmaps import Polygon, read_costmaps
from apple.robots.ros1.move_base_node import (
    find_controller_name,
    read_goal_tolerances,
    read_node_settings,
)
from apple.robots.ros1.other_controllers import read_motion_limits
from apple.robots.ros1.parameter_server import ParameterServer
from apple.robots.ros1.tuned_file import COSTMAPS
from apple.robots.summary import RobotWarning
from apple.runtime.checks import InputError


def read_robot(*paths: str | Path, controller: str | None = None) -> Robot:
    """Return the robot that move_base's parameters describe, and warn of each of its caveats.

    Args:
        paths: Directories of move_base YAML, single files, or a ``rosparam dump``. Later ones take
            precedence.
        controller: ``"trajectory_planner"`` to simulate that controller in place of one that is
            not simulated.
    """
    robot = parse_robot_files(paths, controller)
    for caveat in robot.caveats:
        warnings.warn(caveat, RobotWarning, stacklevel=2)
    return robot


def parse_robot_files(paths: Sequence[str | Path], controller: str | None = None) -> Robot:
    """Like :func:`read_robot`, for a caller that shows the caveats itself."""
    if not paths or not all(isinstance(path, str | Path) and path for path in paths):
        raise InputError("A robot takes a path to move_base's YAML, or a list of paths.")
    sources = [Path(path).expanduser() for path in paths]
    server = ParameterServer(sources)
    location = " and ".join(map(str, sources))
    if not {*server.list_children()} & {*COSTMAPS}:
        candidates = [x.parent for path in sources for x in sorted(path.glob("*/*costmap*.y*ml"))]
        raise InputError(
            f"{location} configures no costmap. Give a rosparam dump, or the directory of "
            f"move_base's YAML{f', such as {candidates[0]}' if candidates else ''}."
        )
    try:
        robot = _build_robot(server, sources)
    except InputError as error:
        has_location = any(str(path) in str(error) for path in sources)
        raise InputError(str(error) if has_location else f"{location}: {error}") from None
    return attrs.evolve(robot, controller=controller)


def _build_robot(server: ParameterServer, sources: Sequence[Path]) -> Robot:
    controller_name = find_controller_name(server)
    is_simulated = controller_name == trajectory_planner.NAMESPACE
    limits = None if is_simulated else read_motion_limits(server, controller_name)
    parameters = trajectory_planner.read_parameters(server, limits)
    costmap_settings, local_costmap, global_costmap = read_costmaps(server)
    node_settings = read_node_settings(server, local_costmap.obstacle_layer)
    stack = MoveBase(
        **costmap_settings,
        **node_settings,
        **read_goal_tolerances(server, controller_name),
        **trajectory_planner.read_options(server, node_settings["controller_frequency"]),
    )
    inflation = {name: getattr(local_costmap, name) for name in LAYER_PARAMETERS}
    planner = PlannerSettings(**parameters, **inflation)
    if stack.inscribed_radius <= 0.0 or len({*local_costmap.footprint}) < 3:
        raise InputError("The footprint has no size. Give the robot's, or its robot_radius.")
    hardware = _infer_hardware(local_costmap.footprint)
    hardware["lidar"] = _read_lidar(server, hardware["lidar"])
    server.warn_of_unread_settings(trajectory_planner.KNOWN_NAMES)
    max_speed, max_turn_rate = (
        max(abs(spec.default) for spec in planner.get_parameter_specs() if spec.role == role)
        for role in ("linear_speed", "angular_speed")
    )
    return Robot(
        **hardware,
        wheels=Wheels(max_speed=max_speed, max_turn_rate=max_turn_rate),
        move_base=stack,
        planner=planner,
        source=_get_source_name(sources),
        inflation_layers=(local_costmap.inflation_layer, global_costmap.inflation_layer),
        caveats=tuple(server.caveats),
        unsimulated_controller="" if is_simulated else controller_name,
    )


def _get_source_name(sources: Sequence[Path]) -> str:
    """Return a name for the files. Most directories have a generic one, such as ``params``."""
    first = sources[0].resolve()
    first = first.parent if first.is_file() and len(sources) > 1 else first
    is_generic = first.name.lower().startswith(("param", "config", "cfg")) or not first.name
    return f"{first.parent.name}/{first.name}" if is_generic else first.name


def _infer_hardware(footprint: Polygon) -> dict[str, Any]:
    """Return what the files do not specify. Only the Jackal's footprint implies a Jackal."""
    jackal = Robot()
    if {*footprint} == {*jackal.move_base.footprint}:
        return {"lidar": jackal.lidar}
    radius = max(math.hypot(*corner) for corner in footprint)
    jackal_radius = max(math.hypot(*corner) for corner in jackal.move_base.footprint)
    skid = round(jackal.imperfections.skid * min(radius / jackal_radius, 1), 4)
    return {
        "outline": footprint,
        "lidar": Lidar(offset=0.0),
        "imperfections": Imperfections(pivot=0.0, skid=skid),
    }


def _read_lidar(server: ParameterServer, default_lidar: Lidar) -> Lidar:
    """Return the lidar of a ``LaserScan`` message among the files, if there is one."""
    if "_scan" not in server.list_children():
        return default_lidar

    def get_field(name: str, default: float) -> float:
        return server.get_number(f"_scan/{name}", default=default, low=-math.inf)

    angle_min, angle_max = get_field("angle_min", 0), get_field("angle_max", 0)
    increment = abs(get_field("angle_increment", 0))
    field_of_view = abs(angle_max - angle_min)
    if not 0 < increment <= field_of_view:
        raise InputError("The saved scan needs angle_min, angle_max and angle_increment.")
    if field_of_view < math.tau - 2 * increment and abs(angle_min + angle_max) > 0.1:
        server.add_caveat("The lidar's field of view is off-centre, but is simulated as centred.")
    return Lidar(
        beams=round(field_of_view / increment) + 1,
        field_of_view=min(field_of_view, math.tau),
        min_range=get_field("range_min", default_lidar.min_range),
        max_range=get_field("range_max", default_lidar.max_range),
        offset=default_lidar.offset,
    )
