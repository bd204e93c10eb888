"""``apple demo``."""

from pathlib import Path
from typing import Annotated

import typer

from apple.cli import options
from apple.cli.directories import create_unused_directory, reserve_outputs
from apple.cli.evaluate import OUTPUT_FILES, run_evaluation
from apple.cli.train import run_training
lazy from apple.configs.loader import Config


def run_demo_command(
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--out",
            metavar="DIR",
            help="The directory for the run and the report. [default: a new runs/demo]",
        ),
    ] = None,
    signals: options.Signals = 10_000,
    run_count: Annotated[
        int, typer.Option("--runs", min=1, metavar="N", help="Episodes per policy and world.")
    ] = 10,
    seed: options.Seed = None,
    worlds: options.Worlds = None,
    robot_files: options.RobotFiles = None,
    controller: options.Controller = None,
    bindings: options.Bindings = None,
    ideal: options.Ideal = False,
    rates: options.Rates = None,
) -> None:
    """Learn from simulated ratings, compare with the default planner, and write a report."""
    output_directory = output_directory or create_unused_directory("demo")
    common_bindings = options.build_experiment_bindings(
        None, seed=seed, worlds=worlds, ideal=ideal, rates=rates
    )
    training_bindings = options.build_experiment_bindings(
        bindings, robot_files, controller, signals=signals
    )
    with reserve_outputs(output_directory, OUTPUT_FILES):
        print(
            "Learning from simulated ratings. "
            "The first start compiles the simulator (half a minute).",
            flush=True,
        )
        run_training("recommended", training_bindings + common_bindings, output_directory / "apple")
        print(
            "Driving worlds that it has not seen, beside the default and random parameters.",
            flush=True,
        )
        evaluation_bindings = common_bindings + [
            f"{key} = {value}"
            for key, value in Config().bind(*training_bindings).values().items()
            if key.startswith(("Imperfections.", "Rules."))
        ]
        run_evaluation(
            ["default", "random", str(output_directory / "apple")],
            evaluation_bindings,
            run_count,
            output_directory,
        )
