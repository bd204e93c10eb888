"""``apple train``."""

import contextlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from apple.cli import options
from apple.cli.ros import Waypoints, add_robot_options, check_ros_flag, open_fleet_factory
from apple.runtime.checks import InputError
from apple.runtime.client import RosOptions
lazy from apple.configs.loader import load_config
lazy from apple.methods.offline import prepare_from_logs
lazy from apple.methods.training.loop import import_tensorboard_writer, train
lazy from apple.methods.training.preparation import prepare_run
lazy from apple.methods.training.runs import Run


@add_robot_options
def run_train_command(
    config: Annotated[
        str | None, typer.Argument(metavar="CONFIG", help="A preset's name or a gin file.")
    ] = None,
    additional_logs: Annotated[
        list[Path] | None, typer.Argument(metavar="[LOG]", hidden=True)
    ] = None,
    signals: options.Signals = None,
    seed: options.Seed = None,
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", metavar="RUN", help="The run directory. [default: runs/CONFIG]"),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Resume from the run's checkpoint.")
    ] = False,
    from_log: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="LOG...",
            help="Learn from these `apple teach` sessions; CONFIG defaults to the first one's.",
        ),
    ] = None,
    worlds: options.Worlds = None,
    robot_files: options.RobotFiles = None,
    controller: options.Controller = None,
    split: options.Split = None,
    bindings: options.Bindings = None,
    ideal: options.Ideal = False,
    rates: options.Rates = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Log for TensorBoard too.")
    ] = False,
    ros: Annotated[
        bool, typer.Option("--ros", help="Learn on a ROS robot. The options below require it.")
    ] = False,
    waypoints: Waypoints = None,
    *,
    robot: RosOptions,
) -> None:
    """Train a policy, by default on the train split."""
    check_ros_flag(ros, robot, waypoints)
    if ros and (worlds or split or ideal or rates or from_log):
        raise InputError(
            "--ros cannot be combined with --worlds, --split, --ideal, --rates or --from-log."
        )
    binding_lines = options.build_experiment_bindings(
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
    logs = [*(from_log or ()), *(additional_logs or ())]
    if from_log and config and (config.endswith(".sqlite") or Path(config, "log.sqlite").exists()):
        logs = [*from_log, Path(config), *(additional_logs or ())]
        config = None
    if not from_log and (additional_logs or not config):
        raise InputError("Give one CONFIG, as in: apple train paper_continuous")
    run_name = "-".join([Path(config or "").stem] * bool(config) + ["from-log"] * bool(logs))
    output_directory = output_directory or Path("runs", run_name + (f"-seed{seed}" if seed else ""))
    with open_fleet_factory(robot, waypoints) if ros else contextlib.nullcontext() as fleet_factory:
        run_training(
            config, binding_lines, output_directory, resume, tensorboard, logs, fleet_factory
        )

    run = Run(output_directory)
    if not run.finished:
        return
    if (output_directory / "parameters.yaml").exists():
        print(f"For move_base: {output_directory / 'parameters.yaml'}")
    next_command = options.format_next_command(
        output_directory, ros, worlds or run.get_worlds_path()
    )
    print(f"Trained. Next: {next_command}")


def run_training(
    source: str | None,
    bindings: list[str],
    output_directory: Path,
    resume: bool = False,
    tensorboard: bool = False,
    logs: Sequence[Path] = (),
    fleet_factory: Any = None,
) -> None:
    """Train a new run in ``output_directory``, or resume the one there."""
    config = load_config(source) if source else None
    if tensorboard:
        import_tensorboard_writer()
    if logs or config is None:
        learner, signals, run = prepare_from_logs(config, logs, output_directory, bindings, resume)
        options.print_robot_summary(learner.env.robot, learner.env.space)
    else:
        (experiment, learner, *_), run = prepare_run(
            config, output_directory, bindings, resume, make_fleet=fleet_factory
        )
        signals = experiment.signals
        options.print_robot_summary(experiment.effective_robot, experiment.space)

    try:
        train(learner, signals, run, progress=True, tensorboard=tensorboard)
    except KeyboardInterrupt:
        sources = [*filter(None, [source]), *(f"--from-log={log}" for log in logs)]
        resume_command = shlex.join(
            ["apple", "train", *sources, "--out", str(output_directory), "--resume"]
        )
        resume_command += " --ros (and the same robot options)" if fleet_factory else ""
        print(
            f"Stopped at {learner.signals:,} signals. To resume: {resume_command}",
            file=sys.stderr,
        )
        if reason := learner.get_untrained_reason():
            print(reason, file=sys.stderr)
        raise typer.Exit(130) from None
