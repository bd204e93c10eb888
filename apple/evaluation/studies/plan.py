"""Validates every cell before any runs, and records the inputs of its result."""

import functools
from collections.abc import Callable
from typing import Any

import attrs

from apple.configs.loader import Config
from apple.evaluation.protocol import create_fleet
from apple.evaluation.studies.grid import Cell, Study, is_study_key, read_study
from apple.evaluation.studies.jobs import Files, Job, create_control_policy
from apple.methods.training.experiment import Experiment
from apple.methods.training.preparation import build_training_setup
from apple.runtime.checks import InputError, format_suggestion
from apple.worlds.splits import load_worlds
from apple.worlds.storage import compute_fingerprint, pack_worlds
from apple.worlds.world import RobotSize, World

_IGNORED_KEYS = ("Experiment.worlds", "Experiment.device", "Experiment.seed", "Robot.caveats")
"""Keys that never invalidate a cell. Worlds are compared by content; its name has the seed."""
_TRAINING_KEYS = ("StateEncoder.", *(f"Experiment.{x}" for x in ("signals", "robots", "split")))
"""Keys that never invalidate a control."""


@attrs.frozen(eq=False)
class _PackedWorlds:
    worlds: list[World]
    fingerprint: str
    packed: bytes


@attrs.frozen(kw_only=True, eq=False)
class CellPlan:
    """A validated cell, with its resolved config values and worlds."""

    cell: Cell
    study: Study
    experiment: Experiment
    values: dict[str, str]
    """The gin text of every value that it uses, the code's defaults included."""
    training: _PackedWorlds | None
    evaluation: _PackedWorlds

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        """The contents of ``cell.json``, by which a later start detects an outdated result."""
        ignored_keys = _IGNORED_KEYS + (_TRAINING_KEYS if self.cell.control else ())
        bound_values = self.cell.config.values()
        return {
            "bound": [
                key
                for key in self.values
                if key in bound_values and not key.startswith(ignored_keys)
            ],
            "values": self.values,
            "training": {
                "control": self.cell.control,
                "worlds": self.training and self.training.fingerprint,
            },
            "evaluation": {
                "worlds": self.evaluation.fingerprint,
                "runs": self.study.runs,
                "seed": self.study.seed,
            },
        }

    def describe_change(self, stored_record: dict[str, Any]) -> str:
        """Return how ``stored_record``'s training differs from this plan's, or an empty string.

        Only keys that either config binds are compared, so a changed default is ignored.
        """
        old_values = stored_record["values"]
        new_values = self.values
        for key in dict.fromkeys([*self.record["bound"], *stored_record["bound"]]):
            if _parse_literal(old_values.get(key)) != _parse_literal(new_values.get(key)):
                old_text = old_values.get(key, "unused")
                return f"{key} was {old_text} and is {new_values.get(key, 'unused')}"
        return (
            ""
            if stored_record["training"] == self.record["training"]
            else "the training worlds differ"
        )

    def create_job(self, trained_files: Files) -> Job:
        """Return the cell's job, which skips training unless ``trained_files`` is empty."""
        return Job(
            name=self.cell.name,
            config=self.cell.config.bind(f"Experiment.seed = {self.cell.seed}").text,
            control=self.cell.control,
            training_worlds=self.training.packed if self.training and not trained_files else b"",
            evaluation_worlds=self.evaluation.packed,
            runs=self.study.runs,
            evaluation_seed=self.study.seed,
            trained_files=trained_files,
        )


def plan_study(config: Config) -> list[CellPlan]:
    """Return a plan for each cell of a study, or raise if any binding is wrong or has no effect."""
    study, cells = read_study(config)
    load_split = functools.cache(_load_split)
    variant_plans = {}
    plans = []
    for cell in cells:
        if cell.variant not in variant_plans:
            try:
                variant_plans[cell.variant] = _plan_cell(cell, study, load_split)
            except InputError as error:
                raise InputError(f"In {cell.variant}: {error}") from None
        plans.append(attrs.evolve(variant_plans[cell.variant], cell=cell))
    used_keys = {
        source for plan in plans for source, key in plan.cell.sources.items() if key in plan.values
    }
    for key in config.own:
        if key not in used_keys and not is_study_key(key):
            known_keys = {
                scope + name
                for plan in plans
                for name in plan.values
                for scope in ("", f"{plan.cell.method}/")
            }
            suggestion = format_suggestion(key, sorted(known_keys), "Remove it.")
            raise InputError(f"The binding of {key} has no effect on any cell. {suggestion}")
    return plans


def _plan_cell(cell: Cell, study: Study, load_split: Callable[..., _PackedWorlds]) -> CellPlan:
    with attrs.evolve(cell.config, own=cell.config.own if cell.control else {}).applied():
        experiment = Config.build("Experiment")
        operative_config = Config.operative()
    training = None
    evaluation = load_split(experiment.worlds, study.split, experiment.robot.size)
    if cell.control:
        policy = create_control_policy(cell.control, experiment)
        create_fleet(policy, evaluation.worlds, 1, experiment.effective_robot, experiment.rules)
    else:
        training = load_split(experiment.worlds, experiment.split, experiment.robot.size)
        # The workers may have a device that this machine lacks.
        operative_config = build_training_setup(
            cell.config.bind("Experiment.device = 'cpu'"), training.worlds
        ).operative
    return CellPlan(
        cell=cell,
        study=study,
        experiment=experiment,
        values=operative_config.values(),
        training=training,
        evaluation=evaluation,
    )


def _load_split(path: str | None, split: str, size: RobotSize) -> _PackedWorlds:
    worlds = load_worlds(path, split, size)
    return _PackedWorlds(worlds, compute_fingerprint(worlds), pack_worlds(worlds))


@functools.cache
def _parse_literal(text: str | None) -> dict[str, Any]:
    """Parse gin text, so that ``1e5`` equals ``100000``."""
    return Config(f"value = {text}").literals() if text else {}
