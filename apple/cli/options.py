"""Options common to several commands, and their translation into gin bindings."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from apple.runtime.checks import check_integer
lazy from apple.parameters import ParameterSpace
lazy from apple.robots.robot import Robot
lazy from apple.robots.summary import describe_robot

Worlds = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH",
        help="A map_server map.yaml, a .world file, or the BARN directory. "
        "[default: generated worlds]",
    ),
]
RobotFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--robot",
        metavar="PATH",
        help="A directory of move_base YAML, or a rosparam dump; repeatable. [default: a Jackal]",
    ),
]
Controller = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="trajectory_planner substitutes that controller for one that is not simulated.",
    ),
]
Split = Annotated[
    str | None, typer.Option(metavar="NAME", help="test, train, fit, validation, challenge or all.")
]
Bindings = Annotated[
    list[str] | None,
    typer.Option(
        "-p", "--binding", metavar="'Class.argument = value'", help="A gin binding; repeatable."
    ),
]
Ideal = Annotated[bool, typer.Option("--ideal", help="A robot without lag, noise or slip.")]
Rates = Annotated[
    str | None,
    typer.Option(
        metavar="fast|barn|own",
        help="Replan at 1 Hz, at the challenge's 20 Hz, or as --robot does. "
        "[default: as the robot does, but at most at 1 Hz in training]",
    ),
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="The random seed. [default: 0]")]
Signals = Annotated[
    float | None, typer.Option(metavar="N", help="The training budget, in ratings or steps.")
]


def build_experiment_bindings(
    bindings: list[str] | None,
    robot_files: list[Path] | None = None,
    controller: str | None = None,
    **options: Any,
) -> list[str]:
    """Return ``-p`` bindings, followed by one on ``Experiment`` for each option that was given."""
    binding_lines = [f"Robot.files = {[*map(str, robot_files)]!r}"] if robot_files else []
    binding_lines += bindings or []
    binding_lines += [f"Robot.controller = {controller!r}"] if controller else []
    for name, value in options.items():
        if isinstance(value, Path):
            value = str(value.expanduser().absolute())
        elif isinstance(value, float):
            value = check_integer(f"--{name}", value, 1)
        if value is not None and value is not False:
            binding_lines.append(f"Experiment.{name} = {value!r}")
    return binding_lines


def print_robot_summary(robot: Robot, space: ParameterSpace | None = None) -> None:
    """Print the parsed settings of ``robot``, unless it is the built-in Jackal."""
    if robot.is_custom:
        print(describe_robot(robot, space), flush=True)


def format_next_command(run_directory: Path, ros: bool, worlds: Path | None) -> str:
    """Return the shell command that deploys (with ``ros``) or evaluates a finished run."""
    if ros:
        return shlex.join(["apple", "deploy", str(run_directory)])
    worlds_arguments = ["--worlds", str(worlds)] if worlds else []
    return shlex.join(
        ["apple", "evaluate", str(run_directory), "default", "random", *worlds_arguments]
    )
