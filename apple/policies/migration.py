"""Migration of the policies that release 0.1.0 stored."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apple.files import read_text
from apple.robots.robot import Robot
from apple.robots.serialization import deserialize_robot
lazy from apple.configs.loader import Config

_ROBOT_CLASSES = r"(\w+/)*(Robot|Lidar|Wheels|Imperfections|MoveBase|PlannerSettings)"


def read_policy_robot(directory: Path, document: Mapping[str, Any]) -> Robot:
    """Return the robot of the policy in ``directory``, whose ``policy.json`` is ``document``.

    For a teaching session, release 0.1.0 stored the Jackal whatever robot was taught, so the robot
    is read from ``config.gin``. That release is identified by the missing ``controller`` key.
    """
    stored_robot = deserialize_robot(document.get("robot", {}))
    is_session = all((directory / name).is_file() for name in ("log.sqlite", "config.gin"))
    if not is_session or "controller" in document or document.get("robot"):
        return stored_robot
    return _build_robot(Config(read_text(directory / "config.gin")))


def _build_robot(config: Config) -> Robot:
    """Build ``Experiment.robot``, without torch or the config's imports unless it needs them."""
    robot_values = {
        key: value
        for key, value in config.literals().items()
        if re.fullmatch(rf"{_ROBOT_CLASSES}\.\w+|Experiment\.robot", key)
    }
    robot_config = Config().with_overrides(robot_values)
    references = re.findall(r"[@%]([\w/.]+)", robot_config.text)
    if not all(re.fullmatch(_ROBOT_CLASSES, reference) for reference in references):
        return config.experiment().robot  # A macro or a user's configurable.
    with robot_config.applied():
        return Config.build(str(robot_values.get("Experiment.robot", "Robot")).strip("@()"))
