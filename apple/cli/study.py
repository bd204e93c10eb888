"""``apple study``."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from apple.cli import options
lazy from apple.configs.loader import load_config
lazy from apple.evaluation.results import format_table
lazy from apple.evaluation.studies.directory import StudyDirectory
lazy from apple.evaluation.studies.plan import plan_study
lazy from apple.evaluation.studies.runner import run_study, select_plans
lazy from apple.evaluation.studies.table import summarize_variants


def run_study_command(
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="A study's gin file.")],
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="DIR", help="The study's directory. [default: runs/study-CONFIG]"
        ),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", help="The number of concurrent cells. [default: one per core]"),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Run only these cells, as in 'applr*'; repeatable."),
    ] = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="Check the config and list the cells, but run none.")
    ] = False,
    signals: options.Signals = None,
    split: options.Split = None,
    run_count: Annotated[
        int | None,
        typer.Option("--runs", metavar="N", help="Episodes per cell and world. [default: 20]"),
    ] = None,
    worlds: options.Worlds = None,
    robot_files: options.RobotFiles = None,
    controller: options.Controller = None,
    bindings: options.Bindings = None,
    ideal: options.Ideal = False,
    rates: options.Rates = None,
) -> None:
    """Train, evaluate and report a grid of runs. Run it again to resume."""
    binding_lines = options.build_experiment_bindings(
        bindings, robot_files, controller, signals=signals, worlds=worlds, ideal=ideal, rates=rates
    )
    binding_lines += [
        f"Study.{key} = {x!r}"
        for key, x in (("split", split), ("runs", run_count))
        if x is not None
    ]
    study_config = load_config(config, binding_lines)
    output_directory = output_directory or Path("runs", f"study-{Path(config).stem}")
    if list_only:
        directory = StudyDirectory(output_directory)
        plans = select_plans(plan_study(study_config), only or ())
        statuses = [[x.cell.name, directory.get_pending_reason(x) or "finished"] for x in plans]
        print(format_table(statuses))
        return
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        rows, failed_cells = run_study(
            study_config,
            output_directory,
            jobs=jobs,
            scheduler=scheduler,
            only=only or (),
            say=lambda line: print(line, flush=True),
        )
    except KeyboardInterrupt:
        print("Stopped. Finished cells are kept; the same command resumes.", file=sys.stderr)
        raise typer.Exit(130) from None
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    print(format_table(summarize_variants(rows)))
    print(f"Table: {output_directory / 'results.csv'}\nReport: {output_directory / 'report.html'}")
    if failed_cells:
        sys.exit(
            f"Error: {len(failed_cells)} cell(s) failed; see {output_directory / 'failed'}. "
            "The same command retries them."
        )
