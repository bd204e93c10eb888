"""The overhead of `apple study` per cell, on a grid and on one ten times its size."""

import json
import tempfile
from pathlib import Path

import apple
from apple.evaluation.studies.plan import plan_study
from benchmarks.timing import measure_seconds, run_python

CELL_BINDINGS = (
    "Experiment.signals = 64",
    "Experiment.robots = 4",
    "Rules.time_limit = 1.0",
    "StateEncoder.pool = 10",
)
"""Bindings that make a cell small enough for the overhead to be measurable."""


def create_study_config(cell_count: int) -> apple.Config:
    """Return a study of ``cell_count`` seeds of one method."""
    bindings = [
        "Study.controls = []",
        "Study.runs = 1",
        f"paper_discrete/Grid.seeds = {cell_count}",
    ]
    return apple.Config().bind(*CELL_BINDINGS, *bindings)


def measure_study(cell_count: int) -> dict[str, float]:
    """Return the CPU seconds of a study in this process, and of starting it again."""
    with tempfile.TemporaryDirectory() as output_directory:
        rows: list[dict] = []
        total_seconds = measure_seconds(
            lambda: rows.extend(
                apple.run_study(create_study_config(cell_count), output_directory, jobs=1).rows
            )
        )[1]
        restart_seconds = measure_seconds(
            lambda: apple.run_study(create_study_config(cell_count), output_directory, jobs=1)
        )[1]
    return {
        "cpu_s_per_cell": total_seconds / cell_count,
        "overhead_cpu_s_per_cell": (total_seconds - sum(row["cpu_seconds"] for row in rows))
        / cell_count,
        "again_cpu_s": restart_seconds,
    }


def measure_separate_commands() -> float:
    """Return the CPU seconds of one such cell by `apple train` and `apple evaluate`."""
    options = [argument for binding in CELL_BINDINGS for argument in ("-p", binding)]
    with tempfile.TemporaryDirectory() as directory:
        run_directory = Path(directory, "run")
        train_usage = run_python(
            ["-m", "apple", "train", "paper_discrete", "--out", run_directory, *options]
        )
        evaluate_usage = run_python(
            ["-m", "apple", "evaluate", run_directory, "--runs", 1, "-p", CELL_BINDINGS[2]]
        )
    return train_usage["cpu_s"] + evaluate_usage["cpu_s"]


def run_benchmark() -> dict:
    """Time planning, running and restarting."""
    measure_study(1)  # Imports torch and loads the kernels.
    return {
        "plan_cpu_s": {
            n: measure_seconds(lambda n=n: plan_study(create_study_config(n)))[1]
            for n in (100, 1000)
        },
        "cells_3": measure_study(3),
        "cells_30": measure_study(30),
        "by_hand_cpu_s_per_cell": measure_separate_commands(),
    }


if __name__ == "__main__":
    print(json.dumps(run_benchmark()))
