"""Simulated seconds per CPU second, against the real C++ stack and ir-sim."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
lazy import irsim

import apple
from benchmarks.timing import measure_seconds

HEAVY_PARAMETERS = {"max_vel_x": 1.9, "vx_samples": 12, "vtheta_samples": 40}
CONFIGURATIONS = {
    "default_fast": ({}, "fast", 12.9),
    "heavy_fast": (HEAVY_PARAMETERS, "fast", 4.4),
    "default_barn": ({}, "barn", 5.7),
}
"""Parameters, rates, and the recorded speed of the real stack in lock step on one Zen 3 core."""


def measure_speeds(
    policy: apple.ParameterPolicy, worlds: list, run_count: int = 1, **options: object
) -> tuple[float, float]:
    """Return the simulated seconds per wall second and per CPU second of an evaluation."""
    results = []
    apple.evaluate({"warm": policy}, worlds[:1], 1, **options)
    wall_seconds, cpu_seconds = measure_seconds(
        lambda: results.append(apple.evaluate({"p": policy}, worlds, run_count, **options))
    )
    return results[0].simulated_seconds / wall_seconds, results[0].simulated_seconds / cpu_seconds


def measure_ir_sim(world: apple.World, step_count: int = 40) -> float:
    """Return ir-sim's speed with the same lidar, obstacles and tick, and no planner at all."""
    lidar = apple.Lidar()
    sensor = {
        "name": "lidar2d",
        "number": lidar.beams,
        "angle_range": lidar.field_of_view,
        "range_max": lidar.max_range,
    }
    scene = {
        "world": {"height": 16, "width": 8, "offset": [-6, -1], "step_time": 0.05},
        "robot": {
            "kinematics": {"name": "diff"},
            "shape": {"name": "rectangle", "length": 0.42, "width": 0.31},
            "state": world.start.tolist(),
            "goal": [*world.goal.tolist(), 0],
            "sensors": [sensor],
        },
        "obstacle": [
            {"shape": {"name": "circle", "radius": r}, "state": [x, y, 0]}
            for x, y, r in world.circles.tolist()
        ],
    }
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        Path(directory, "scene.yaml").write_text(json.dumps(scene))
        env = irsim.make(
            f"{directory}/scene.yaml", display=False, disable_all_plot=True, log_level="ERROR"
        )
        action = np.array([[0.5], [0.0]])
        env.step(action)
        return (
            step_count
            * 0.05
            / measure_seconds(lambda: [env.step(action) for _ in range(step_count)])[1]
        )


def run_benchmark(path: Path | None = None) -> dict:
    """Time the ``challenge`` split of the worlds at ``path``."""
    worlds = apple.load_worlds(path, "challenge")
    metrics = {}
    for name, (values, rates, real_stack_speed) in CONFIGURATIONS.items():
        policy = apple.FixedPolicy(values)
        robot = apple.Robot().with_rates(rates)
        ideal, imperfect = (
            measure_speeds(policy, worlds, robot=r, threads=1)[1] for r in (robot.ideal(), robot)
        )
        metrics[name] = {
            "ideal": ideal,
            "imperfect": imperfect,
            "times_real_stack": ideal / real_stack_speed,
        }
    one_thread_speed, two_thread_speed = (
        measure_speeds(apple.FixedPolicy(), worlds, 5, threads=threads)[0] for threads in (1, 2)
    )
    return metrics | {
        "two_cores_over_one": two_thread_speed / one_thread_speed,
        "ir_sim": measure_ir_sim(worlds[len(worlds) // 2]),
    }
