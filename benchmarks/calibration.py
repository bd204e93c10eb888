"""Compare the simulated robot with BARN's published Gazebo runs of the default planner.

Usage: python benchmarks/calibration.py BARN_DIRECTORY RUNS_FILE [--half fit|held-out] [NAME=VALUE]

Every other challenge world is for fitting ``Imperfections``; the rest are held out. Prints a JSON
line for Gazebo and one for the simulator, with any NAME=VALUE changed.
"""

import argparse
import json
from pathlib import Path

import attrs
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import spearmanr

from apple.evaluation.plots import PLOT_STYLE
from apple.sim import Imperfections, Outcome, Robot, Rules, Simulator
from apple.worlds import World, load_worlds

HALVES = {"fit": slice(0, None, 2), "held-out": slice(1, None, 2), "both": slice(None)}
PUBLISHED_RULES = Rules(goal_radius=0.5)
Runs = tuple[np.ndarray, np.ndarray]
"""Outcomes and seconds, each of shape (worlds, runs)."""


def load_published_worlds(directory: Path, half: str) -> list[World]:
    """Return challenge worlds with the start and goal of the published runs."""
    worlds = load_worlds(directory, "challenge")[HALVES[half]]
    return [attrs.evolve(world, start=(-2, 3, 1.57), goal=(-2, 13)) for world in worlds]


def read_gazebo_runs(file: Path, worlds: list[World]) -> Runs:
    """Read the published runs on these worlds."""
    table = np.loadtxt(file)
    rows = np.array([table[table[:, 0] == int(world.name)] for world in worlds])
    return rows[..., 1:4].argmax(axis=-1) + Outcome.SUCCEEDED, rows[..., 4]


def simulate_runs(worlds: list[World], robot: Robot, runs: int) -> np.ndarray:
    """Return the final simulator state of every run, shape (worlds, runs)."""
    simulator = Simulator(worlds, len(worlds) * runs, robot, PUBLISHED_RULES)
    for index, (world, run) in enumerate(np.ndindex(len(worlds), runs)):
        simulator.reset(index, world, [int(worlds[world].name), run])
    simulator.advance(2 * PUBLISHED_RULES.time_limit)
    return simulator.state.reshape(len(worlds), runs)


def compute_world_times(runs: Runs) -> np.ndarray:
    """Return each world's mean time, a failure counted as the time limit."""
    return np.where(runs[0] == Outcome.SUCCEEDED, runs[1], PUBLISHED_RULES.time_limit).mean(axis=1)


def summarize_runs(runs: Runs, reference: Runs) -> dict[str, float]:
    """Return the metrics by which the simulator and Gazebo are compared."""
    outcomes, times = runs
    has_succeeded = outcomes == Outcome.SUCCEEDED
    time_deviations = [
        row[mask].std(ddof=1)
        for row, mask in zip(times, has_succeeded, strict=True)
        if mask.sum() > 1
    ]
    metrics = {
        "success": has_succeeded.mean(),
        "collision": (outcomes == Outcome.COLLIDED).mean(),
        "timeout": (outcomes == Outcome.TIMEOUT).mean(),
        "time": times[has_succeeded].mean(),
        "spread": np.median(time_deviations),
        "spearman": spearmanr(compute_world_times(runs), compute_world_times(reference)).statistic,
    }
    return {name: round(float(value), 3) for name, value in metrics.items()}


def count_collision_causes(states: np.ndarray) -> dict[str, int]:
    """Count collisions by what the planner was commanding at the time."""
    speed = states["command"]["vx"][states["outcome"] == Outcome.COLLIDED]
    causes = {"reversing": speed < 0, "turning": speed == 0, "forward": speed > 0}
    return {name: int(mask.sum()) for name, mask in causes.items()}


def plot_comparison(simulated: Runs, gazebo: Runs, path: Path) -> None:
    """Draw the mean time of each world, and the cumulative fraction of successful runs."""
    with matplotlib.rc_context(PLOT_STYLE):
        figure = Figure(figsize=(7.5, 3.2), layout="constrained")
        world_axes, run_axes = figure.subplots(1, 2)
        world_axes.axline((20, 20), slope=1, color="#b8bec6", zorder=1)
        world_axes.scatter(
            compute_world_times(gazebo),
            compute_world_times(simulated),
            color="#2f6fdb",
            s=18,
            zorder=2,
        )
        world_axes.set(
            title="Mean time by world (a failure is 100 s)",
            xlabel="Gazebo (s)",
            ylabel="Simulator (s)",
        )
        time_grid = np.linspace(0, 100, 401)
        for (outcomes, times), label, colour in (
            (gazebo, "Gazebo", "#5b6470"),
            (simulated, "Simulator", "#2f6fdb"),
        ):
            success_counts = np.searchsorted(
                np.sort(times[outcomes == Outcome.SUCCEEDED]), time_grid
            )
            run_axes.plot(time_grid, 100 * success_counts / times.size, label=label, color=colour)
        run_axes.set(
            title="Runs that have succeeded", xlabel="Seconds", ylabel="Percent", ylim=(0, 100)
        )
        run_axes.legend(loc="lower right")
        figure.savefig(path, dpi=130)


def main() -> None:
    """Print the comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("runs_file", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--rates", choices=("fast", "barn"), default="barn")
    parser.add_argument("--figure", type=Path)
    options = parser.parse_intermixed_args()
    overrides = {
        name: float(value) for name, value in (item.split("=") for item in options.overrides)
    }
    worlds = load_published_worlds(options.directory, options.half)
    gazebo = read_gazebo_runs(options.runs_file, worlds)
    robot = Robot(imperfections=Imperfections(**overrides)).with_rates(options.rates)
    states = simulate_runs(worlds, robot, options.runs)
    simulated = summarize_runs((states["outcome"], states["time"]), gazebo)
    print(json.dumps({"source": "gazebo", **summarize_runs(gazebo, gazebo)}))
    print(
        json.dumps(
            {"source": "simulator", **simulated, "collisions": count_collision_causes(states)}
        )
    )
    if options.figure:
        plot_comparison((states["outcome"], states["time"]), gazebo, options.figure)


if __name__ == "__main__":
    main()
