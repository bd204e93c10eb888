"""Training and evaluation of one cell. Jobs and their results need no shared file system."""

import json
import tempfile
import threading
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

import attrs

from apple.configs.loader import Config
from apple.evaluation.protocol import evaluate
from apple.files import check_schema, translate_decode_errors, write_atomically
from apple.methods.training.experiment import Experiment
from apple.methods.training.preparation import prepare_run
from apple.policies.base import ParameterPolicy
from apple.policies.controls import FixedPolicy, RandomPolicy
from apple.policies.trained import TrainedPolicy
from apple.runtime.checks import InputError
from apple.worlds.storage import unpack_worlds
from apple.worlds.world import World
lazy from apple.methods.training.loop import train

type Files = dict[str, bytes]
"""File contents by path, relative to a cell's directory."""

_SECONDS_SCHEMA = {"*": {"wall": float, "cpu": float}}
_JOB_LOCK = threading.Lock()
"""Serialises jobs, since gin's bindings and torch's seed are process-global."""


@attrs.frozen(kw_only=True, repr=False)
class Job:
    """Train a cell, unless it is a control or is trained already, and evaluate it."""

    name: str
    config: str
    control: str | None
    training_worlds: bytes
    evaluation_worlds: bytes
    runs: int
    evaluation_seed: int
    trained_files: Files
    """The run directory if only the evaluation is pending; otherwise empty."""


def run_job(job: Job, thread_count: int, temporary_root: str | None = None) -> Files | str:
    """Return the finished cell's files or an error message. It works under ``temporary_root``."""
    try:
        with (
            _JOB_LOCK,
            tempfile.TemporaryDirectory(prefix="apple-cell-", dir=temporary_root) as path,
        ):
            _train_and_evaluate(job, Path(path), thread_count)
            return read_files(Path(path))
    except InputError as error:
        return str(error)
    except Exception:
        return traceback.format_exc()


def create_control_policy(control: str, experiment: Experiment) -> ParameterPolicy:
    """Return ``default``, or ``random`` in the experiment's space."""
    if control == "default":
        return FixedPolicy()
    return RandomPolicy(experiment.space, experiment.feedback_period)


def read_files(directory: Path) -> Files:
    """Return the non-hidden files under ``directory``, recursively."""
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def write_files(directory: Path, files: Files) -> None:
    """Write the result of :func:`read_files` into ``directory``."""
    for name, data in files.items():
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(data)


def read_seconds(directory: Path, description: str) -> dict[str, dict[str, float]]:
    """Return the wall and CPU seconds of each phase of the cell in ``directory``.

    ``description`` identifies the cell in error messages.
    """
    with translate_decode_errors(description):
        seconds = json.loads((directory / "seconds.json").read_bytes())
        return check_schema("seconds.json", seconds, _SECONDS_SCHEMA)


def _train_and_evaluate(job: Job, directory: Path, thread_count: int) -> None:
    config = Config(job.config)
    Config().bind(*config.imports())  # plan_study has already validated these imports.
    experiment = config.experiment()
    write_files(directory, job.trained_files)
    seconds: dict[str, dict[str, float]] = {}
    if job.control:
        policy = create_control_policy(job.control, experiment)
    else:
        seconds = (
            read_seconds(directory, f"The cell {job.name}")
            if job.trained_files
            else _train_policy(config, unpack_worlds(job.training_worlds), directory, thread_count)
        )
        policy = TrainedPolicy.load(directory)
    start_clocks = _read_clocks()
    evaluate(
        {job.name: policy},
        unpack_worlds(job.evaluation_worlds),
        job.runs,
        robot=experiment.effective_robot,
        rules=experiment.rules,
        seed=job.evaluation_seed,
        threads=thread_count,
    ).write_csv(directory / "episodes.csv", behaviour=True)
    seconds["evaluation"] = _read_clocks(start_clocks)
    (directory / "seconds.json").write_text(json.dumps(seconds))


def _train_policy(
    config: Config, worlds: Sequence[World], directory: Path, thread_count: int
) -> dict[str, dict[str, float]]:
    start_clocks = _read_clocks()
    setup, run = prepare_run(config, directory, worlds=worlds, threads=thread_count)
    # A resumed run differs from a continuous one, so an interrupted cell restarts.
    train(setup.learner, setup.experiment.signals, run, checkpoint_seconds=None)
    setup.learner.env.close()
    return {"training": _read_clocks(start_clocks)}


def _read_clocks(since: dict[str, float] | None = None) -> dict[str, float]:
    """Return the wall and CPU clocks in seconds, relative to ``since`` if it is given."""
    clocks = {"wall": time.monotonic(), "cpu": time.process_time()}
    return {name: round(x - (since[name] if since else 0), 2) for name, x in clocks.items()}
