"""What a run records about its training setup, and the checks before it is resumed."""

import contextlib
import json
import math
from typing import Any

from apple.configs.loader import Config
from apple.files import check_format, check_schema, read_text, translate_decode_errors
from apple.methods.training.checkpoint import Checkpoint
from apple.methods.training.runs import Run
from apple.policies import schema, trained
from apple.robots.robot import Robot
from apple.robots.serialization import serialize_robot
from apple.runtime.checks import InputError
from apple.worlds.storage import compute_fingerprint
lazy from apple.methods.learner import Learner

PROVENANCE_KEYS = (
    "Robot.source",
    "Robot.caveats",
    "Robot.controller",
    "Robot.unsimulated_controller",
)
"""The keys that describe how a robot was selected, and do not affect training."""


def describe_setup(learner: Learner) -> dict[str, Any]:
    """Return the entries of ``run.json`` that a resumed run must match, as JSON values."""
    env = learner.env
    setup = {
        "method": type(getattr(learner, "learner", learner)).__name__,
        "controller": env.controller,
        **schema.describe_interface(env.space, env.encoder, env.period),
        "robot": serialize_robot(env.robot or Robot()),
        "worlds": compute_fingerprint(env.worlds),
    }
    return json.loads(json.dumps(setup))


def check_resumable(run: Run, learner: Learner, signals: int) -> None:
    """Raise if training ``learner`` to ``signals`` would overwrite or invalidate the run."""
    stored_policy = _read_policy_description(run)
    if (run.folder / "log.sqlite").exists():
        stored_policy.pop("robot", None)  # Release 0.1.0 stored the Jackal for every session.
    # A run of release 0.1.0 has most of its setup only in policy.json.
    recorded = run.details
    if run.finished is None:
        recorded = {key: recorded[key] for key in ("method", "worlds") if key in recorded}
    stored = stored_policy | recorded
    if stored.get("method") == type(learner).__name__:
        del stored["method"]  # That release named a wrapper, such as OfflineLearner.
    _check_setup(run, stored, describe_setup(learner))
    checkpoint = Checkpoint(run.folder / "checkpoint")
    signal_count = checkpoint.read_signal_count()
    has_policy = any(run.folder.glob("policy.*"))
    if has_policy and (signal_count is None or signal_count < run.details.get("signals", 0)):
        raise InputError(
            f"{run.folder} has no checkpoint of its policy, so resuming would overwrite that "
            f"policy. Restore {checkpoint.file}, or start a new run with another --out."
        )
    # A session's last ratings can take it past its own budget.
    if signals < min(signal_count or 0, _get_budget(run)):
        raise InputError(
            f"{run.folder} is at {signal_count:,} signals, above the budget of {signals:,}. "
            f"Give --signals {signal_count} or more, or start a new run."
        )


def _get_budget(run: Run) -> float:
    configured_budget = Config(run.config).literals().get("Experiment.signals")
    return run.details.get(
        "budget", configured_budget if isinstance(configured_budget, int) else math.inf
    )


def _read_policy_description(run: Run) -> dict[str, Any]:
    path = run.folder / "policy.json"
    stored: dict[str, Any] = {}
    # A missing or damaged file is written again from the checkpoint.
    with contextlib.suppress(InputError), translate_decode_errors(str(path)):
        stored = check_schema(path.name, json.loads(read_text(path)), dict)
    check_format(path, stored.get("format", trained.FORMAT), trained.FORMAT)
    return stored


def _resolve_custom_flag(setup: dict[str, Any]) -> dict[str, Any]:
    """Make ``Robot.custom`` explicit. Release 0.1.0 stored only ``Robot.source``, its default."""
    robot = setup.get("robot")
    if not isinstance(robot, dict):
        return setup
    return setup | {"robot": {"Robot.custom": bool(robot.get("Robot.source"))} | robot}


def _check_setup(run: Run, stored: dict[str, Any], current: dict[str, Any]) -> None:
    stored = _resolve_custom_flag(stored)
    current = _resolve_custom_flag(current)
    differences = [
        difference
        for key, value in current.items()
        if stored.get(key) is not None and value is not None
        for difference in _find_differences(key, stored[key], value)
    ]
    if differences:
        raise InputError(
            f"{run.folder} was trained with {'; '.join(differences[:3])}. "
            "Resume it as it was, or start a new run."
        )


def _find_differences(name: str, stored: Any, current: Any) -> list[str]:
    if not (isinstance(stored, dict) and isinstance(current, dict)):
        return [] if stored == current else [f"{name} = {stored}, not {current}"]
    return [
        difference
        for key in stored | current
        if key not in PROVENANCE_KEYS
        for difference in _find_differences(
            f"{name}.{key}", stored.get(key, "the default"), current.get(key, "the default")
        )
    ]
