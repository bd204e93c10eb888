"""``apple teach`` and ``apple ratings``."""

import contextlib
import os
import shlex
import sys
import time
from pathlib import Path
from typing import Annotated
lazy import webbrowser

import typer
lazy import segno
lazy from safetensors import SafetensorError

from apple.cli import options
from apple.cli.directories import create_unused_directory
from apple.cli.ros import Waypoints, add_robot_options, check_ros_flag, open_fleet_factory
from apple.runtime.checks import InputError
from apple.runtime.client import RosOptions
lazy from apple.feedback.log import open_logs
lazy from apple.feedback.table import export_ratings
lazy from apple.imports import import_extra
lazy from apple.methods.training.loop import train
lazy from apple.methods.training.runs import Run
lazy from apple.runtime.process import handle_stop_signals
lazy from apple.teach.lesson import Lesson
lazy from apple.teach.on_ros import JoyRater, check_buttons
lazy from apple.teach.opening import open_lesson
lazy from apple.teach.server import PageServer


@add_robot_options
def run_teach_command(
    config: Annotated[
        str, typer.Argument(metavar="[CONFIG]", help="A preset's name or a gin file.")
    ] = "half_hour",
    source_run: Annotated[
        Path | None,
        typer.Option("--from", metavar="RUN", help="Start from a run's policy, or pretrained."),
    ] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", metavar="RUN", help="The run directory. [default: a new runs/teach]"),
    ] = None,
    resume: Annotated[
        bool,
        typer.Option("--resume", help="Resume --out, or the latest session, with its config."),
    ] = False,
    levels: Annotated[
        str | None,
        typer.Option(metavar="N|slider", help="2 to 9 buttons, or a slider. [default: 2]"),
    ] = None,
    rater_name: Annotated[
        str, typer.Option("--name", metavar="TEXT", help="The rater's name, for the log.")
    ] = "",
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets a phone on your network connect.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 selects a free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, if run in a terminal.")] = True,
    speed: Annotated[
        float, typer.Option(metavar="X", help="Run the simulated clock X times as fast.")
    ] = 1.0,
    signals: options.Signals = None,
    seed: options.Seed = None,
    worlds: options.Worlds = None,
    robot_files: options.RobotFiles = None,
    controller: options.Controller = None,
    split: options.Split = None,
    bindings: options.Bindings = None,
    ideal: options.Ideal = False,
    rates: options.Rates = None,
    ros: Annotated[
        bool, typer.Option("--ros", help="Teach a ROS robot. The options below require it.")
    ] = False,
    joy: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="A sensor_msgs/Joy topic. [default: joy]")
    ] = None,
    joy_button: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N", help="Rebind good, bad, undo, wheel or pause; repeatable."),
    ] = None,
    waypoints: Waypoints = None,
    *,
    robot: RosOptions,
) -> None:
    """Open a page on which you rate the driving, and the robot learns from it."""
    for module in ("aiohttp", "psutil", "segno"):
        import_extra(module, "teach")
    if resume and source_run:
        raise InputError(
            "--from starts a new session, so it cannot be combined with --resume. Remove one."
        )
    check_ros_flag(ros, robot, waypoints, joy, joy_button)
    if ros and (speed != 1 or ideal or rates):
        raise InputError("--speed, --ideal and --rates are for the simulator, not --ros.")
    binding_lines = _build_levels_bindings(levels) + options.build_experiment_bindings(
        bindings,
        robot_files,
        controller,
        signals=signals,
        seed=seed,
        worlds=worlds,
        split=split,
        ideal=ideal,
        rates=rates,
    )
    output_directory = output_directory or (
        _find_latest_session() if resume else create_unused_directory("teach")
    )

    print("Starting. The first time takes half a minute.", file=sys.stderr)

    buttons = check_buttons(joy_button or ())
    with handle_stop_signals(), contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(PageServer(host, port)))
        fleet_factory = (
            stack.enter_context(open_fleet_factory(robot, waypoints, block=False)) if ros else None
        )
        lesson, run = stack.enter_context(
            open_lesson(
                config,
                output_directory,
                binding_lines,
                resume,
                source_run,
                name=rater_name,
                speed=speed,
                make_fleet=fleet_factory,
            )
        )
        options.print_robot_summary(lesson.env.robot, lesson.env.space)
        if ros:
            stack.callback(JoyRater(lesson.session, joy or "joy", buttons).close)
        stack.enter_context(server.serving(lesson.session))
        _announce_links(server.links, browser)
        resume_command = shlex.join(["apple", "teach", "--out", str(output_directory), "--resume"])
        _train_until_finished(
            lesson, run, resume_command + " --ros, with the same robot options" * ros
        )
        next_command = options.format_next_command(
            output_directory, ros, worlds or run.get_worlds_path()
        )
        print(f"Taught. Next: {next_command}", flush=True)
        if server.pages:
            print("The page can still compare before and now. Close it, or press Ctrl-C.")
        with contextlib.suppress(KeyboardInterrupt):
            while server.pages:
                time.sleep(0.1)


def run_ratings_command(
    logs: Annotated[
        list[Path], typer.Argument(metavar="LOG...", help="Run directories of `apple teach`.")
    ],
    output_path: Annotated[
        Path, typer.Option("--out", metavar="FILE", help="The CSV file to write.")
    ] = Path("ratings.csv"),
) -> None:
    """Export the ratings of teaching sessions as CSV."""
    if output_path.suffix.lower() != ".csv":
        raise InputError(f"--out must name a .csv file, not {output_path}.")
    with open_logs(logs) as rating_logs:
        export_ratings(rating_logs, output_path)
    print(f"Wrote {output_path}")


def _train_until_finished(lesson: Lesson, run: Run, resume_command: str) -> None:
    try:
        train(lesson, lesson.session.budget, run)
    except KeyboardInterrupt:
        print(f"Saved {lesson.signals:,} ratings. To resume: {resume_command}", file=sys.stderr)
        raise typer.Exit(130) from None
    except (OSError, SafetensorError) as error:
        lesson.session.failure = OSError(error)
        raise InputError(
            f"{error}. Every acknowledged rating is in the log. "
            f"Free disk space, then: {resume_command}"
        ) from None
    lesson.finish()


def _build_levels_bindings(levels: str | None) -> list[str]:
    if levels not in (None, "slider", *"23456789"):
        raise InputError(f"--levels must be 2 to 9, or slider, not {levels!r}.")
    return [f"HumanRater.levels = {None if levels == 'slider' else levels}"] if levels else []


def _find_latest_session() -> Path:
    logs = list(Path("runs").glob("*/log.sqlite*"))
    if not logs:
        raise InputError(
            "There is no session under runs/ to resume. Name its directory with --out."
        )
    return max(logs, key=lambda log: log.stat().st_mtime).parent


def _announce_links(links: list[str], browser: bool) -> None:
    print("Open this link. Whoever has it can steer the robot. Ctrl-C saves and stops.")
    print(*links, sep="\n", flush=True)
    if sys.stdout.isatty():
        if not links[-1].startswith(("http://127.", "http://[::1]")):
            segno.make(links[-1]).terminal(compact=True)
        # Without a display, webbrowser would start a text browser in this terminal.
        if browser and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}):
            webbrowser.open(links[0])
