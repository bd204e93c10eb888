"""The policy and the command line of an export."""

from __future__ import annotations

import argparse
import json
import logging
import sys
import zipfile
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from .checks import FloatArray, InputError
from .deployment import run_deployment
from .encoder import StateEncoder
from .flags import FLAGS, parse_flags
from .networks import NETWORKS
from .parameter_spec import ParameterSpec
from .policy_profile import PolicyProfile
from .process import log_to_stderr

FORMAT = 2
_FORMAT_1_SPECS_PATH = Path(__file__).with_name("export_format_1_specs.json")
"""The specs that format 1 implied, and did not store."""
logger = logging.getLogger(__name__)


class _ParameterSpace:
    """The part of :class:`~apple.ParameterSpace`, which needs attrs, that deployment uses."""

    def __init__(self, parameters: list[dict[str, Any]]) -> None:
        self.bounds = {x["name"]: (x["low"], x["high"]) for x in parameters}
        self.names = tuple(self.bounds)
        self.low, self.high, self.is_integer = (
            np.array([x[key] for x in parameters]) for key in ("low", "high", "integer")
        )

    def to_unit(self, values: FloatArray) -> FloatArray:
        return (2 * values - self.low - self.high) / np.maximum(self.high - self.low, 1e-12)


class ExportedPolicy:
    """The policy in an export, with the methods of a :class:`~apple.ParameterPolicy`."""

    def __init__(self, directory: str | Path) -> None:
        try:
            stored = json.loads(Path(directory, "export.json").read_text(encoding="utf-8-sig"))
            if stored["format"] > FORMAT:
                raise ValueError("it is from a later release")
            if stored["format"] == 1:
                stored["specs"] = json.loads(_FORMAT_1_SPECS_PATH.read_text())
                stored["field_of_view"] = stored["encoder"]["field_of_view"]
            with np.load(Path(directory, "weights.npz"), allow_pickle=False) as arrays:
                self._network = NETWORKS[stored["kind"]](dict(arrays))
            self.space = _ParameterSpace(stored["parameters"])
            self.encoder = StateEncoder(**stored["encoder"])
            self.period = stored["period"]
            self.profile = _deserialize_profile(stored, self.space.bounds)
        except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{directory} is not a complete export ({error}). Copy or export it again."
            ) from None
        if stored.get("unfinished"):
            logger.warning("The policy in %s is unfinished. %s", directory, stored["unfinished"])

    def select(self, states: FloatArray) -> FloatArray:
        """Return the parameters for each state, shape ``(batch, parameters)``."""
        values = self._network(states)
        space = self.space
        return np.where(space.is_integer, np.rint(values), values).clip(space.low, space.high)

    def reset(self, robot_index: int, seed: int = 0) -> None:
        """Clear the network's memory of this robot's last goal."""
        self._network.reset(robot_index)


def serialize_profile(profile: PolicyProfile) -> dict[str, Any]:
    """Return a profile's entries in ``export.json``. Its bounds are among ``parameters``."""
    return {
        "lidar_offset": profile.lidar_offset,
        "field_of_view": profile.field_of_view,
        "controller": profile.controller_name,
        "planner": profile.required_controller_name,
        "robot": profile.robot_name,
        "inscribed_radius": profile.inscribed_radius,
        "specs": [spec._asdict() for spec in profile.specs],
    }


def _deserialize_profile(
    stored: Mapping[str, Any], bounds: Mapping[str, tuple[float, float]]
) -> PolicyProfile:
    return PolicyProfile(
        bounds=bounds,
        specs=[ParameterSpec(**entry) for entry in stored["specs"]],
        lidar_offset=stored["lidar_offset"],
        field_of_view=stored["field_of_view"],
        controller_name=stored.get("controller"),
        required_controller_name=stored.get("planner"),
        robot_name=stored.get("robot"),
        inscribed_radius=stored.get("inscribed_radius"),
    )


def main(directory: Path) -> None:
    """Do what ``apple deploy`` does, by default with the policy in ``directory``."""
    parser = argparse.ArgumentParser(description="Run a policy beside move_base, until Ctrl-C.")
    parser.add_argument("run", nargs="?", default=directory, help="An export. [default: this one]")
    parser.add_argument("--dry-run", action="store_true", help="Only print the choices.")
    for name, (value_type, metavar, help_text) in FLAGS.items():
        parsing: Any = {"action": "append"} if value_type is list else {"type": value_type}
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, metavar=metavar, help=help_text, **parsing)
    values = vars(parser.parse_args([x for x in sys.argv[1:] if ":=" not in x]))
    dry_run = values.pop("dry_run")
    try:
        with log_to_stderr():
            policy = ExportedPolicy(values.pop("run"))
            run_deployment(policy, policy.profile, parse_flags(values), dry_run)
    except InputError as error:
        sys.exit(f"Error: {error}")
