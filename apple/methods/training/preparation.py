"""Builds a learner and its run directory from a config."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from apple.configs.loader import Config
from apple.envs.fleet import Fleet
from apple.files import write_text
from apple.methods.training.experiment import Experiment
from apple.methods.training.resuming import PROVENANCE_KEYS, check_resumable, describe_setup
from apple.methods.training.runs import Run
from apple.runtime.checks import InputError
from apple.worlds.storage import compute_fingerprint
from apple.worlds.world import World
lazy from apple.methods.training.freezing import check_savable

if TYPE_CHECKING:  # Class creation evaluates field annotations, so `lazy from` would import torch.
    from apple.methods.learner import Learner

_MUTABLE_KEYS = (
    *("Experiment.signals", "Experiment.device", "Experiment.worlds"),
    "Robot.custom",
    *PROVENANCE_KEYS,
)
"""The keys that may change on resume. ``check_resumable`` compares the worlds' contents, the
controller and the resolved ``Robot.custom`` instead."""


class TrainingSetup(NamedTuple):
    """The objects that a config describes."""

    experiment: Experiment
    learner: Learner
    operative: Config
    """Every value that was used, defaults included."""
    worlds: Sequence[World]


def build_training_setup(
    config: Config,
    worlds: Sequence[World] | None = None,
    make_fleet: Callable[[Experiment], Fleet] | None = None,
    **options: Any,
) -> TrainingSetup:
    """Build a config's learner, by default on its own worlds. ``options`` go to its environment.

    With ``make_fleet``, it trains on the fleet that this returns, and has no worlds.
    """
    with config.applied():
        experiment = config.build("Experiment")
        if make_fleet is not None:
            worlds = []
            options = options | {"fleet": make_fleet(experiment)}
        worlds = experiment.load_worlds() if worlds is None else worlds
        learner = experiment.make_learner(experiment.make_env(worlds, **options))
        operative = config.operative()
    return TrainingSetup(experiment, learner, operative, worlds)


def prepare_run(
    config: Config,
    output_directory: Path,
    bindings: Sequence[str] = (),
    resume: bool = False,
    initialize: Callable[[TrainingSetup], None] | None = None,
    **options: Any,
) -> tuple[TrainingSetup, Run]:
    """Create or reopen the run in ``output_directory``, ready for :func:`~apple.train`.

    ``bindings`` override ``config``, and ``options`` go to :func:`build_training_setup`.
    ``initialize`` is called before anything is written, so an error in it leaves no run directory.
    """
    run = Run(output_directory) if resume else None
    origin = hashlib.sha256(config.text.encode()).hexdigest()
    if run is None:
        Run.check_free(output_directory)
    elif not run.config:
        raise InputError(
            f"{output_directory} was made from Python and has no config. Resume it with "
            "apple.train(learner, signals, apple.Run(path))."
        )
    else:
        # The run's original overrides take precedence over an unchanged config.
        config = Config(run.config + ("" if origin == run.details.get("origin") else config.text))
    setup = build_training_setup(config.bind(*bindings), **options)
    if initialize is not None:
        initialize(setup)
    check_savable(setup.learner)
    text = setup.operative.text
    fingerprint = compute_fingerprint(setup.worlds)
    if run is None:
        details = describe_setup(setup.learner)
        return setup, Run.create(
            output_directory, text, origin=origin, seed=setup.experiment.seed, **details
        )
    _check_config_unchanged(Config(run.config), setup.operative, output_directory)
    if run.details.get("worlds") != fingerprint:
        raise InputError(f"{output_directory} was trained on other worlds. Resume it on those.")
    with run.training():
        run.update_details()
        check_resumable(run, setup.learner, setup.experiment.signals)
        write_text(output_directory / "config.gin", text)
    return setup, run


def _check_config_unchanged(stored: Config, requested: Config, output_directory: Path) -> None:
    stored_values = stored.values()
    requested_values = requested.values()
    for key, value in stored_values.items():
        if key not in _MUTABLE_KEYS and requested_values.get(key, value) != value:
            raise InputError(
                f"{output_directory} was trained with {key} = {value}, "
                f"not {requested_values[key]}. Resume it as it was, or start a new run."
            )
