"""The evaluation report: one self-contained HTML file."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import jinja2

from apple import __version__
from apple.evaluation.animation import record_scenes
from apple.evaluation.comparison import compare_with_default, find_parameter_changes
from apple.evaluation.protocol import (
    check_policies_and_worlds,
    collect_robot_warnings,
    resolve_robot,
)
from apple.evaluation.results import SUMMARY_HEADERS, Results
from apple.evaluation.statistics import compute_significant_signs
from apple.files import write_text
from apple.policies.base import ParameterPolicy
from apple.policies.controls import FixedPolicy, RandomPolicy
from apple.robots.robot import Robot, Rules
from apple.robots.scaling import fit_rules
from apple.robots.summary import describe_robot
from apple.worlds.world import World

# These import Matplotlib, which a report of fixed policies does not need.
lazy from apple.evaluation.choices import summarize_choices
lazy from apple.evaluation.plots import plot_learning_curves

POLICY_COLOURS = (
    "#5b6470",
    "#2f6fdb",
    "#d9730d",
    "#1a9c6b",
    "#b04bc4",
    "#d13b40",
    "#8a6d1d",
    "#1597b0",
)


def write_report(
    path: str | Path,
    results: Results,
    policies: Mapping[str, ParameterPolicy],
    worlds: Sequence[World],
    *,
    robot: Robot | None = None,
    rules: Rules | None = None,
    seed: int = 0,
    curves: Mapping[str, Sequence[Mapping[str, float]]] | None = None,
    setting: str = "",
) -> None:
    """Write tables, an animation, choices and learning curves for :func:`evaluate`'s results.

    Args:
        path: The HTML file.
        results: The return value of :func:`evaluate`.
        policies: As passed to :func:`evaluate`.
        worlds: As passed to :func:`evaluate`.
        robot: As passed to :func:`evaluate`.
        rules: As passed to :func:`evaluate`.
        seed: As passed to :func:`evaluate`.
        curves: The rows of each trained policy's ``metrics.csv``.
        setting: A sentence that describes the worlds and the robot, shown below the title.
    """
    check_policies_and_worlds(policies, worlds)
    robot = resolve_robot(robot, policies)
    rules = rules or fit_rules(robot)
    baseline = results.baseline
    ordered_names = sorted(results.policies, key=lambda name: name != baseline)
    colours = dict(zip(ordered_names, itertools.cycle(POLICY_COLOURS)))
    choices = {
        name: summarize_choices(policy, worlds, robot, rules, seed, colours[name])
        for name, policy in policies.items()
        if _is_adaptive(policy)
    }
    times = {name: results.penalised_times(name) for name in results.policies}
    html = render_template(
        "report.html",
        results=results,
        columns=SUMMARY_HEADERS,
        colours=colours,
        runs=times[baseline].shape[1],
        times={name: x.mean(axis=1) for name, x in times.items()},
        signs={name: compute_significant_signs(x, times[baseline]) for name, x in times.items()},
        curves=plot_learning_curves(curves, colours) if curves else "",
        choices=choices,
        setting=setting,
        rules=rules,
        robot=robot,
        description=describe_robot(attrs.evolve(robot, caveats=())),
        warnings=[*collect_robot_warnings(policies, robot), *robot.caveats],
        comparisons=compare_with_default(results),
        parameter_changes=find_parameter_changes(policies, robot),
        animation=record_scenes(policies, worlds, robot, rules, seed)
        | {"colours": list(colours.items())},
    )
    write_text(Path(path), html)


def _is_adaptive(policy: ParameterPolicy) -> bool:
    """Return whether the policy's parameter values may depend on the state."""
    is_control = isinstance(policy, FixedPolicy | RandomPolicy)
    return not is_control and not getattr(policy, "fixed_values", None)


def render_template(template_name: str, **values: Any) -> str:
    """Render the file ``template_name`` in ``templates/``, with HTML escaping."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("apple.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template_name).render(version=__version__, **values)
