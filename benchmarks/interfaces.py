"""Times each of the library's interfaces on a typical input, and on one ten times its size."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import attrs
import gymnasium
import numpy as np

import apple
from benchmarks.timing import measure_median_seconds, measure_seconds, run_python


def measure_env_speed(robot_count: int | None, step_count: int, **options: object) -> float:
    """Return simulated seconds per CPU second under random actions; ``None`` is the single env."""
    name = "apple/Jackal-v0"
    env = (
        gymnasium.make_vec(name, robot_count, autoreset_mode="SameStep", **options)
        if robot_count
        else gymnasium.make(name, **options)
    )
    env.action_space.seed(0)
    env.reset(seed=0)

    def run_steps() -> None:
        for _ in range(step_count):
            _, _, terminated, truncated, _ = env.step(env.action_space.sample())
            if not robot_count and (terminated or truncated):
                env.reset()

    return step_count * (robot_count or 1) / measure_seconds(run_steps)[1]


def replicate_obstacles(world: apple.World) -> apple.World:
    """Return a world with nine copies of its obstacles around it."""
    shifts = [(0, 0, 0), *((6 * x, 12 * y, 0) for x in (-2, -1, 1) for y in (-1, 0, 1))]
    return attrs.evolve(world, circles=np.vstack([world.circles + shift for shift in shifts]))


def measure_envs(worlds: list) -> dict[str, float]:
    """Time the Gymnasium environments."""
    many_samples = apple.ParameterSpace(
        {"vx_samples": (12, 68), "vtheta_samples": (20, 170), "max_vel_x": (0.2, 2)}
    )
    return {
        "single": measure_env_speed(None, 600, worlds=worlds),
        "batch_32": measure_env_speed(32, 40, worlds=worlds),
        "batch_320": measure_env_speed(320, 15, worlds=worlds),
        "obstacles_x10": measure_env_speed(
            32, 30, worlds=[replicate_obstacles(world) for world in worlds]
        ),
        "beams_x10": measure_env_speed(
            32, 30, worlds=worlds, robot=apple.Robot(lidar=apple.Lidar(beams=7200))
        ),
        "samples_x10": measure_env_speed(32, 20, worlds=worlds, space=many_samples),
    }


def measure_world_loading(path: Path | None) -> dict[str, float]:
    """Time reading or generating the 300 worlds, with an empty cache and again."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, XDG_CACHE_HOME=cache):
        return {
            f"{attempt}_s": measure_seconds(lambda: apple.load_worlds(path))[0]
            for attempt in ("first", "second")
        }


def measure_commands(path: Path | None) -> dict:
    """Time whole processes."""
    evaluate_arguments = [
        "-m",
        "apple",
        "evaluate",
        "default",
        "--ideal",
        *(["--worlds", path] if path else []),
    ]
    return {
        "import_s": measure_median_seconds(lambda: run_python(["-c", "import apple"]), 7),
        "help_s": measure_median_seconds(lambda: run_python(["-m", "apple", "--help"]), 7),
        "first_step_s": measure_median_seconds(
            lambda: run_python(["-c", "import apple; apple.JackalEnv().reset()"]), 2
        ),
        "evaluate_50_episodes": run_python([*evaluate_arguments, "--runs", 1]),
        "evaluate_500_episodes": run_python([*evaluate_arguments, "--runs", 10]),
    }


def run_benchmark(path: Path | None = None) -> dict:
    """Time everything on the worlds at ``path``."""
    single_env = apple.JackalEnv(render_mode="rgb_array")
    single_env.reset(seed=0)
    return {
        "envs": measure_envs(apple.load_worlds(path, "challenge")),
        "render_ms": 1e3 * measure_median_seconds(single_env.render, 10),
        "gin_ms": 1e3
        * measure_median_seconds(lambda: apple.load_config("paper_continuous").experiment(), 10),
        "generated_worlds": measure_world_loading(None),
        "given_worlds": measure_world_loading(path) if path else None,
        "commands": measure_commands(path),
    }
