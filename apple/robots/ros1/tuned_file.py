"""One parameter set as a YAML file that move_base loads, and reading such files back."""

import json
import re
import warnings
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from apple.files import (
    check_format,
    check_schema,
    read_text,
    read_yaml,
    translate_decode_errors,
    write_text,
)
from apple.parameters import check_parameter_set
from apple.planners.controller import add_mirrored_values, check_parameter_values
from apple.robots.limits import clip_to_limits
from apple.robots.robot import Robot
from apple.robots.serialization import deserialize_robot, serialize_robot
from apple.robots.summary import RobotWarning
from apple.runtime.checks import InputError

FORMAT = 1
COSTMAPS = ("local_costmap", "global_costmap")
CONTROLLER_NAMESPACE = re.compile(r"\w+Planner(ROS)?")
_PLUGIN_KEY = "base_local_planner"
_LOAD_INSTRUCTIONS = """\
Load it inside move_base's <node>, after everything else:
#   <rosparam command="load" file="PATH/TO/THIS.yaml"/>
"""
_FOOTER = "# For apple-nav, the robot that this was tuned for: "
_MAX_NAMESPACE_DEPTH = 3


class ParameterFile(NamedTuple):
    """The contents of a YAML file of parameter values."""

    values: dict[str, float]
    robot: Robot | None
    """The robot that it was tuned for, if :func:`write_tuned` wrote it."""
    controller_name: str | None
    """The controller whose namespace holds the values, unless that is the default controller."""


def write_tuned(
    path: str | Path, values: Mapping[str, float], robot: Robot, unfinished: str | None = None
) -> None:
    """Write a parameter set as YAML for move_base to load after the robot's own files.

    For a robot that was read from files, it also selects the controller and gives all its other
    settings, so that the robot runs what was simulated whichever files its launch file loads.

    Args:
        path: The file.
        values: Any of :meth:`Robot.get_parameter_specs`. They are held to the robot's limits.
        robot: The robot that they were tuned for.
        unfinished: Why tuning did not finish, which then heads the file.
    """
    specs = robot.get_parameter_specs()
    controller = robot.planner
    if not robot.is_simulated:
        warnings.warn(
            f"{path} replaces the robot's controller, {robot.unsimulated_controller}, with "
            f"{controller.controller_name}.",
            RobotWarning,
            stacklevel=2,
        )
    tuned = add_mirrored_values(specs, check_parameter_set("values", values))
    own = {name: spec.default for name, spec in specs.items()} if robot.is_custom else {}
    written = check_parameter_values(specs, clip_to_limits(own | tuned, robot))
    section = {name: x for name, x in written.items() if specs[name].owner == "controller"}
    document: dict[str, Any] = {controller.controller_name: section}
    if robot.is_custom:
        section |= controller.get_simulated_conditions(robot.move_base)
        document = {_PLUGIN_KEY: controller.plugin_name, **document}
    inflation = {x: written[x] for x in specs if x in tuned and specs[x].owner == "inflation"}
    for costmap, layer in zip(COSTMAPS, robot.inflation_layers, strict=True):
        if inflation and layer:
            # Noetic copies the costmap's value over the layer's; older releases read the layer's.
            document[costmap] = inflation | {layer: inflation}
    title = f"UNFINISHED. {unfinished}\n# Written" if unfinished else "Tuned"
    header = f"# {title} by apple-nav, in simulation. {_LOAD_INSTRUCTIONS}"
    stored = json.dumps({"format": FORMAT, "robot": serialize_robot(robot)})
    write_text(Path(path), f"{header}{_format_yaml(document)}\n{_FOOTER}{stored}\n")


def is_tuned_file(path: Path) -> bool:
    """Return whether :func:`write_tuned` wrote a file."""
    return _FOOTER in read_text(path)


def read_parameter_file(path: Path) -> ParameterFile:
    """Read a tuned file, or any YAML file of values, which may be nested in namespaces."""
    document = read_yaml(path)
    robot = _read_stored_robot(path)
    try:
        return _parse_values(document, robot)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_values(document: Any, stored_robot: Robot | None) -> ParameterFile:
    robot = stored_robot or Robot()
    specs = robot.get_parameter_specs()
    conditions = robot.planner.get_simulated_conditions(robot.move_base)
    entries = list(_iterate_entries(document, {_PLUGIN_KEY, *conditions} if stored_robot else ()))
    controller_names = {
        x for key, _ in entries for x in key[:-1] if CONTROLLER_NAMESPACE.fullmatch(x)
    }
    if len(controller_names) > 1:
        raise InputError(f"it has values for {' and '.join(sorted(controller_names))}. Keep one.")
    other_controller = next(iter(controller_names - {robot.planner.controller_name}), None)
    aliases = {alias: spec.name for spec in specs.values() for alias in spec.ros_aliases}
    values: dict[str, Any] = {}
    for key, value in entries:
        name = key[-1] if other_controller else aliases.get(key[-1], key[-1])
        if values.setdefault(name, value) is not value and values[name] != value:
            raise InputError(f"{name} is both {values[name]} and {value}. Keep one.")
    if not values:
        raise InputError(f"it has no values. Write lines such as '{next(iter(specs))}: 1.0'.")
    if other_controller:
        return ParameterFile(check_parameter_set("values", values), stored_robot, other_controller)
    check_parameter_values(specs, values)
    if stored_robot and stored_robot.is_custom:
        # The file repeats the robot's other settings. Omitted, a mirrored value would follow its
        # source, and inflation would not reach the global costmap.
        values = {
            name: value
            for name, value in values.items()
            if specs[name].mirrors
            or specs[name].owner == "inflation"
            or value != specs[name].default
        }
    return ParameterFile(values, stored_robot, None)


def _iterate_entries(
    node: Any, skipped_keys: Container[str], namespace: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in node.items() if isinstance(node, dict) else ():
        full_key = (*namespace, *str(key).strip("/").split("/"))
        if isinstance(value, dict) and len(namespace) < _MAX_NAMESPACE_DEPTH:
            yield from _iterate_entries(value, skipped_keys, full_key)
        elif full_key[-1] not in skipped_keys:
            yield full_key, value


def _read_stored_robot(path: Path) -> Robot | None:
    if not (footer := re.search(f"{_FOOTER}(.*)", read_text(path))):
        return None
    with translate_decode_errors(str(path)):
        stored = check_schema("footer", json.loads(footer[1]), dict)
        check_format(path, stored["format"], FORMAT)
        return deserialize_robot(stored["robot"])


def _format_yaml(mapping: Mapping[str, Any], indent: str = "") -> str:
    """Return YAML without exponents, since rosparam loads ``1e-05`` as text."""
    text = ""
    for name, value in mapping.items():
        key = indent + (name if re.fullmatch(r"[A-Za-z]\w*", name) else json.dumps(name))
        if isinstance(value, Mapping):
            text += f"{key}:\n{_format_yaml(value, indent + '  ')}" if value else ""
        elif isinstance(value, float):
            text += f"{key}: {np.format_float_positional(value + 0.0, trim='0')}\n"
        else:
            text += f"{key}: {json.dumps(value)}\n"
    return text
