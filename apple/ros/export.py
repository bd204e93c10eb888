"""Directories that run a policy on a stock Noetic robot."""

import dataclasses
import json
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from apple.files import check_writable, write_text
from apple.policies.base import ParameterPolicy
from apple.policies.loading import load_policy
from apple.policies.trained import TrainedPolicy
from apple.robots.robot import Robot
from apple.robots.ros1.tuned_file import write_tuned
from apple.robots.summary import RobotWarning, find_robot_mismatches
from apple.ros.deployment import create_policy_profile
from apple.runtime.checks import InputError
from apple.runtime.standalone import FORMAT, serialize_profile

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_SCRIPT = '''#!/usr/bin/env python3
"""Run the policy in this directory beside move_base. See --help."""

from pathlib import Path

from apple.runtime.standalone import main

main(Path(__file__).resolve().parent)
'''


def export_policy(
    run: str | Path, out: str | Path, inflation_layer: str | None = None, robot: Robot | None = None
) -> Path:
    """Write a ROS package that runs a policy with Python 3.8, NumPy and rospy, and return its path.

    Args:
        run: A run directory, or a YAML file of values.
        out: A directory that is missing or empty.
        inflation_layer: For a fixed set, which also comes as ``move_base.yaml``, the name of the
            inflation layer in the costmaps, instead of the robot's.
        robot: Whose move_base that file is for; by default, the one that the policy was made for.
    """
    policy = load_policy(run)
    output_directory = Path(out).expanduser()
    if output_directory.is_file() or any(output_directory.glob("*")):
        raise InputError(f"{output_directory} is not an empty directory. Choose another --out.")
    check_writable(output_directory)
    space = policy.space
    robot = robot or policy.robot or Robot()
    for warning in find_robot_mismatches(str(run), space, policy.robot, robot):
        warnings.warn(warning, RobotWarning, stacklevel=2)
    if inflation_layer:
        robot = attrs.evolve(robot, inflation_layers=(inflation_layer, inflation_layer))
    kind, arrays = _get_network(policy)
    unfinished_reason = policy.unfinished if isinstance(policy, TrainedPolicy) else None
    description = {
        "format": FORMAT,
        "kind": kind,
        "period": policy.period,
        "unfinished": unfinished_reason,
        "parameters": [
            {"name": name, "low": low, "high": high, "integer": name in space.integers}
            for name, (low, high) in space.bounds.items()
        ],
        "encoder": dataclasses.asdict(policy.encoder),
        **serialize_profile(create_policy_profile(policy)),
    }
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=output_directory.parent) as parent:
        temporary_path = Path(parent, "export")
        shutil.copytree(_PACKAGE_DIRECTORY / "ros" / "package", temporary_path)
        shutil.copytree(
            _PACKAGE_DIRECTORY / "runtime",
            temporary_path / "apple" / "runtime",
            ignore=shutil.ignore_patterns("__pycache__"),
            copy_function=shutil.copyfile,
        )
        write_text(temporary_path / "apple" / "__init__.py", "")
        write_text(temporary_path / "deploy", _SCRIPT)
        (temporary_path / "deploy").chmod(0o755)
        write_text(temporary_path / "export.json", json.dumps(description, indent=2) + "\n")
        np.savez(temporary_path / "weights.npz", **arrays)
        # A tuned file is validated against, and nested under, the robot's controller.
        if kind == "fixed" and policy.controller in (None, robot.planner.controller_name):
            values = space.to_dict(arrays["values"])
            write_tuned(temporary_path / "move_base.yaml", values, robot, unfinished_reason)
        temporary_path.replace(output_directory.resolve())
    return output_directory


def _get_network(policy: ParameterPolicy) -> tuple[str, dict[str, Any]]:
    if isinstance(policy, TrainedPolicy):
        return policy.kind, policy.network.arrays
    return "fixed", {"values": policy.space.low}
