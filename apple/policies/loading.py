"""Policies from disk: run directories, and YAML files of values."""

import os
from pathlib import Path

from apple.policies.base import ParameterPolicy
from apple.policies.controls import FixedPolicy
from apple.policies.trained import TrainedPolicy
from apple.robots.ros1.tuned_file import read_parameter_file
from apple.runtime.checks import InputError, format_suggestion


def find_policy(path: str | Path) -> Path:
    """Return a policy's path. ``pretrained`` is the package's own, unless such a path exists."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the path of a run directory or a YAML file, not a {type(path).__name__}. "
            "Save a trained policy with policy.save(directory), and pass that directory."
        )
    path = Path(path).expanduser()
    is_pretrained = str(path) == "pretrained" and not path.exists()
    return Path(__file__).with_name("pretrained") if is_pretrained else path


def load_policy(path: str | Path) -> ParameterPolicy:
    """Load a run's policy, ``"pretrained"``, or a fixed one from a YAML file of values.

    In the file, values may be nested in namespaces; under a controller's name, they are for that
    controller only. Parameters that it omits keep the robot's own values.
    """
    path = find_policy(path)
    if path.is_dir():
        return TrainedPolicy.load(path)
    if not path.exists():
        fallback = "Give a run directory, a YAML file, default, random or pretrained."
        hint = format_suggestion(str(path), ("default", "random", "pretrained"), fallback)
        raise InputError(f"There is no policy at {str(path)!r}. {hint}")
    parameter_file = read_parameter_file(path)
    policy = FixedPolicy(parameter_file.values)
    policy.robot = parameter_file.robot
    policy.controller = parameter_file.controller_name
    return policy
