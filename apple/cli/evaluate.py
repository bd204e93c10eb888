"""``apple evaluate``."""

import contextlib
import logging
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from apple.cli import options
from apple.cli.directories import create_unused_directory, reserve_outputs
from apple.runtime.checks import InputError
lazy from apple.configs.loader import Config
lazy from apple.evaluation.comparison import compare_with_default
lazy from apple.evaluation.protocol import evaluate
lazy from apple.evaluation.report import write_report
lazy from apple.methods.training.experiment import Experiment
lazy from apple.methods.training.runs import Run
lazy from apple.policies import FixedPolicy, RandomPolicy, TrainedPolicy, load_policy
lazy from apple.policies.base import ParameterPolicy
lazy from apple.robots.limits import find_limit_violations
lazy from apple.robots.serialization import get_robot_bindings
lazy from apple.robots.summary import find_robot_differences
lazy from apple.worlds.splits import load_worlds
lazy from apple.worlds.storage import compute_fingerprint

OUTPUT_FILES = ("episodes.csv", "report.html")
logger = logging.getLogger(__name__)


def run_evaluate_command(
    policies: Annotated[
        list[str],
        typer.Argument(
            metavar="POLICY...",
            help="A run directory, default, random, pretrained, or a YAML file.",
        ),
    ],
    split: options.Split = None,
    run_count: Annotated[
        int, typer.Option("--runs", metavar="N", help="Episodes per policy and world.")
    ] = 20,
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--out",
            metavar="DIR",
            help="The directory for the episodes and the report. "
            "[default: a new runs/evaluation-N]",
        ),
    ] = None,
    worlds: options.Worlds = None,
    robot_files: options.RobotFiles = None,
    controller: options.Controller = None,
    seed: options.Seed = None,
    bindings: options.Bindings = None,
    ideal: options.Ideal = False,
    rates: options.Rates = None,
) -> None:
    """Evaluate policies under the BARN protocol, by default on the test split."""
    binding_lines = options.build_experiment_bindings(
        bindings,
        robot_files,
        controller,
        seed=seed,
        worlds=worlds,
        split=split,
        ideal=ideal,
        rates=rates,
    )
    output_directory = output_directory or create_unused_directory("evaluation")
    with reserve_outputs(output_directory, OUTPUT_FILES):
        run_evaluation(policies, binding_lines, run_count, output_directory)


def run_evaluation(
    sources: list[str], bindings: list[str], run_count: int, output_directory: Path
) -> None:
    """Evaluate, print the table, and write ``OUTPUT_FILES`` into a directory already reserved."""
    sources_by_name = dict(zip(_derive_policy_names(sources), sources, strict=True))
    runs_by_name = {
        name: Run(source) for name, source in sources_by_name.items() if _is_run_directory(source)
    }
    loaded_policies = {
        name: FixedPolicy() if source == "default" else load_policy(source)
        for name, source in sources_by_name.items()
        if source != "random"
    }
    config = Config().bind(*bindings)
    robot_defaults = (
        {} if "Robot.source" in config.values() else _get_common_robot_bindings(loaded_policies)
    )
    experiment = config.experiment({"Experiment.split": "test", **robot_defaults})
    random_policy = _create_random_policy(
        loaded_policies.values(), experiment, "ParameterSpace" in config.text
    )
    policies = {name: loaded_policies.get(name, random_policy) for name in sources_by_name}
    options.print_robot_summary(experiment.effective_robot)
    curves = {name: run.read_metrics() for name, run in runs_by_name.items()}
    worlds = experiment.load_worlds()
    robot = experiment.effective_robot
    for name, run in runs_by_name.items():
        _warn_if_worlds_differ(name, run, experiment)
    common_arguments = {"robot": robot, "rules": experiment.rules, "seed": experiment.seed}
    start_cpu_seconds = time.process_time()
    results = evaluate(policies, worlds, run_count, progress=True, **common_arguments)
    real_time_factor = results.simulated_seconds / (time.process_time() - start_cpu_seconds)
    results.write_csv(output_directory / "episodes.csv")
    print(results)
    if robot.is_custom and (improvements := compare_with_default(results)):
        print(f"Before and after, with a failure counted as {results.time_limit:g} s:")
        print(*(f"  {name}: {improvement}" for name, improvement in improvements.items()), sep="\n")
    worlds_name = Path(experiment.worlds).name if experiment.worlds else "the generated worlds"
    setting = (
        f"The {experiment.split!r} split of {worlds_name}; "
        f"{'an ideal robot' if robot == robot.ideal() else 'a robot with lag, noise and slip'}, "
        f"replanning at {robot.move_base.planner_frequency:g} Hz."
    )
    write_report(
        output_directory / "report.html",
        results,
        policies,
        worlds,
        curves=curves,
        setting=setting,
        **common_arguments,
    )
    print(
        f"Simulated {results.simulated_seconds:,.0f} s, at {real_time_factor:,.0f} per CPU second."
    )
    print(f"Report: {output_directory / 'report.html'}")


def _warn_if_worlds_differ(name: str, run: Run, experiment: Experiment) -> None:
    """Warn unless the run was trained on a split of the worlds that are evaluated."""
    config_values = Config(run.config).literals()
    expected_fingerprint = run.details.get("worlds")
    if expected_fingerprint in (None, compute_fingerprint([])):
        return
    with contextlib.suppress(InputError):  # These worlds may lack that split.
        split = config_values.get("Experiment.split", "train")
        if (
            compute_fingerprint(load_worlds(experiment.worlds, split, experiment.robot.size))
            == expected_fingerprint
        ):
            return
    source = config_values.get("Experiment.worlds")
    logger.warning(
        "%s was trained on other worlds%s than the %s split of %s.",
        name,
        f" (--worlds {source})" if source else "",
        split,
        experiment.worlds or "the generated worlds",
    )


def _is_run_directory(source: str) -> bool:
    return source not in ("default", "random") and Path(source, "run.json").is_file()


def _derive_policy_names(sources: list[str]) -> list[str]:
    """Name each policy by its directory or file, or by its full path if names would collide."""
    if len(set(sources)) < len(sources):
        raise InputError(f"A policy is given twice in {sources}. Give each once.")
    short_names = [Path(s).stem if Path(s).is_file() else Path(s).absolute().name for s in sources]
    used_names = [*short_names, *({"default", "random"} - set(sources))]
    return [
        os.fsencode(name if used_names.count(name) == 1 else source).decode(
            errors="backslashreplace"
        )
        for name, source in zip(short_names, sources, strict=True)
    ]


def _get_common_robot_bindings(policies: dict[str, ParameterPolicy]) -> dict[str, Any]:
    """Return the bindings of the policies' robot. Raise if their robots differ."""
    robots = {name: policy.robot for name, policy in policies.items() if policy.robot}
    if not robots:
        return {}
    first_name = next(iter(robots))
    for name, robot in robots.items():
        if differing_keys := find_robot_differences(robot, robots[first_name]):
            raise InputError(
                f"{name} was trained on another robot than {first_name} "
                f"({differing_keys[0]} differs). Evaluate it separately, or select one robot "
                "for all policies with --robot."
            )
    return get_robot_bindings(robots[first_name])


def _create_random_policy(
    policies: Iterable[ParameterPolicy], experiment: Experiment, has_space_binding: bool
) -> RandomPolicy:
    """Return ``random``, with the space and period of the first trained policy within limits.

    With ``has_space_binding``, the space is the experiment's.
    """
    trained_policies = (policy for policy in policies if isinstance(policy, TrainedPolicy))
    compatible_policies = (
        x for x in trained_policies if not find_limit_violations(x.space, experiment.robot)
    )
    reference = next(compatible_policies, None)
    space = reference.space if reference and not has_space_binding else experiment.space
    return RandomPolicy(space, reference.period if reference else experiment.feedback_period)
