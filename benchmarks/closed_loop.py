"""Simulate whole runs from the starts of recorded runs of the real stack, and compare the results.

Usage: python -m benchmarks.closed_loop BARN_DIRECTORY closed_loop.csv
"""

import argparse
import json
from pathlib import Path

import attrs
import numpy as np

import apple
from apple import Outcome, PlannerSettings, Robot, Rules, Simulator, World
from apple.files import read_csv

PARAMETER_SETS = {
    "default": PlannerSettings(),
    "fast": PlannerSettings(max_vel_x=2.0, max_vel_theta=3.14),
}


def compare_runs(recording: Path, worlds: list[World], set_name: str) -> dict[str, float]:
    """Return the fractions of runs that agree, and both sides' success rates and mean scores."""
    rows_by_world = {x["world"]: x for x in read_csv(recording) if x["parameter_set"] == set_name}
    rows = [rows_by_world[world.name] for world in worlds]
    shifted_worlds = [
        attrs.evolve(world, start=[float(row[f"start_{axis}"]) for axis in ("x", "y", "yaw")])
        for world, row in zip(worlds, rows, strict=True)
    ]
    robot = Robot(planner=PARAMETER_SETS[set_name]).ideal().with_rates("barn")
    simulator = Simulator(shifted_worlds, len(worlds), robot, Rules(start_noise=0))
    for index, world in enumerate(worlds):
        simulator.reset(index, index, 0)
        # The recorded robot assumed that it stood at the nominal start.
        simulator.set_goal(index, (*(world.goal - world.start[:2]), 0.0))
    simulator.advance(200)
    real_outcomes = np.array([Outcome[row["outcome"].upper()] for row in rows])
    real_times = np.array([float(row["time"]) for row in rows])
    has_same_outcome = simulator.outcomes == real_outcomes
    has_close_time = abs(simulator.episode_times - real_times) <= 0.2
    metrics = {
        "same_outcome": has_same_outcome.mean(),
        "within_0.2_s": np.mean(has_same_outcome & has_close_time),
    }
    for side, outcomes, times in (
        ("real", real_outcomes, real_times),
        ("simulated", simulator.outcomes, simulator.episode_times),
    ):
        has_succeeded = outcomes == Outcome.SUCCEEDED
        scores = [world.score(time) for world, time in zip(worlds, times, strict=True)]
        metrics[f"{side}_success"] = has_succeeded.mean()
        metrics[f"{side}_score"] = np.mean(has_succeeded * scores)
    return {name: round(float(value), 4) for name, value in metrics.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("recording", type=Path)
    options = parser.parse_args()
    worlds = apple.load_worlds(options.directory, "challenge")
    print(json.dumps({x: compare_runs(options.recording, worlds, x) for x in PARAMETER_SETS}))
