"""The simulator against recordings of the real stack."""

import json
import subprocess
import sys

import attrs
import numpy as np
import pytest

import apple
from benchmarks import closed_loop

TUNED_VALUES = dict(
    zip(apple.ParameterSpace().names, (1.96, 2.04, 9, 27, 0.47, 0.62, 0.91, 0.28), strict=True)
)


def test_kernels_reproduce_recorded_decisions_plans_and_costmaps(shared, pytestconfig):
    command = [sys.executable, "-m", "benchmarks.fidelity", shared / "move_base"]
    fractions = json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath))
    assert fractions["local_planner"] >= 0.99
    assert fractions["local_planner_unscaled"] >= 0.99
    assert fractions["local_planner_memory_after"] >= 0.99
    assert fractions["navfn"] >= 0.98
    assert fractions["inflation"] >= 0.999


@pytest.mark.parametrize("set_name", closed_loop.PARAMETER_SETS)
def test_runs_from_recorded_starts_match_real_stack(shared, barn, set_name):
    worlds = apple.load_worlds(barn, "challenge")
    figures = closed_loop.compare_runs(shared / "move_base" / "closed_loop.csv", worlds, set_name)
    assert figures["same_outcome"] >= 0.9
    assert figures["within_0.2_s"] >= 0.8
    assert figures["simulated_score"] == pytest.approx(figures["real_score"], rel=0.05)


@pytest.mark.parametrize(
    ("values", "success", "score"),
    [
        ({}, 0.64, 0.149),
        ({"max_vel_x": 2.0, "max_vel_theta": 3.14}, 0.80, 0.251),
        (TUNED_VALUES | {"sim_time": 0.8}, 0.92, 0.411),
    ],
    ids=["default", "fast", "tuned"],
)
def test_ideal_robot_score_is_within_ten_percent_of_real_stack(barn, values, success, score):
    worlds = apple.load_worlds(barn, "challenge")
    policies = {"set": apple.FixedPolicy(values)}
    summary = apple.evaluate(policies, worlds, 5, robot=apple.Robot().ideal()).summary("set")
    assert summary.success.mean == pytest.approx(success, abs=0.1)
    assert summary.score.mean == pytest.approx(score, rel=0.1)


def test_plan_ignores_obstacles_beyond_obstacle_range():
    wall = np.column_stack([np.linspace(-1, 1, 15), np.full(15, 6), np.full(15, 0.075)])
    world = apple.World(name="wall", circles=wall, start=(0, 0, 1.57), goal=(0, 10))
    simulator = apple.Simulator([world], rules=attrs.evolve(apple.Rules(), start_noise=0))
    simulator.reset(0, 0, 0)
    simulator.advance(0)
    assert abs(simulator.plans(400)[0, :, 1]).max() < 0.1
    simulator.advance(60)
    assert simulator.state["outcome"][0] == apple.Outcome.SUCCEEDED
