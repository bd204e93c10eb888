"""Run the speed benchmarks, and print a JSON line for each. Use an idle machine.

Usage: python -m benchmarks [NAME ...] [--worlds BARN_DIRECTORY]
"""

import argparse
import importlib
import inspect
import json
from pathlib import Path

from apple.runtime.checks import InputError, check_choice

BENCHMARK_NAMES = (
    "simulator",
    "maps",
    "robot_files",
    "learning",
    "interfaces",
    "appli",
    "applr",
    "study",
    "ros_latency",
    "teach",
)


def round_metrics(value: object) -> object:
    """Return ``value`` with its floats rounded to four significant digits."""
    if isinstance(value, dict):
        return {key: round_metrics(item) for key, item in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=f"from: {', '.join(BENCHMARK_NAMES)}")
parser.add_argument("--worlds", type=lambda text: Path(text).absolute())
options = parser.parse_args()
for name in options.names or BENCHMARK_NAMES:
    run_benchmark = importlib.import_module(
        f"benchmarks.{check_choice('benchmark', name, BENCHMARK_NAMES)}"
    ).run_benchmark
    arguments = (
        {"path": options.worlds} if "path" in inspect.signature(run_benchmark).parameters else {}
    )
    try:
        metrics = round_metrics(run_benchmark(**arguments))
    except InputError as error:  # Such as a machine without ROS.
        metrics = f"Not measured: {error}"
    print(json.dumps({name: metrics}), flush=True)
