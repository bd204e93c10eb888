"""Times a training run, one update against Stable-Baselines3's, and one decision."""

import tempfile
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import torch
from threadpoolctl import threadpool_limits
lazy from stable_baselines3 import SAC
lazy from stable_baselines3.common.logger import Logger

import apple
from benchmarks.timing import measure_median_seconds, measure_seconds, run_python


def measure_training(preset: str, path: Path | None, signals: int = 30_000) -> dict[str, float]:
    """Time ``apple train``, and one decision of the policy that it saves."""
    with tempfile.TemporaryDirectory() as run_directory:
        worlds = ["--worlds", path] if path else []
        usage = run_python(
            ["-m", "apple", "train", preset, "--signals", signals, "--out", run_directory, *worlds]
        )
        rows = apple.Run(run_directory).read_metrics()
        policy = apple.load_policy(run_directory)
    env = apple.JackalVectorEnv()
    states, _ = env.reset(seed=0)
    readings = env.fleet.sense(policy.encoder.lookahead)
    with threadpool_limits(1):
        select_seconds = measure_median_seconds(lambda: policy.select(states), 500)
        total_seconds = measure_median_seconds(
            lambda: policy.select(policy.encoder.encode(readings)), 500
        )
    return {
        "signals_per_s": signals / rows[-1]["seconds"],
        "with_start_up": signals / usage["wall_s"],
        "decision_ms": 1e3 * select_seconds,
        "with_encoding_ms": 1e3 * total_seconds,
    }


def measure_full_buffer(path: Path | None, signals: int = 10_000) -> dict[str, float]:
    """Time training with an empty buffer, and with one that is full, as after a million signals."""
    rates = {}
    for name in ("empty", "full"):
        # An effectively frozen policy gives the simulator the same workload in both runs.
        policy = partial(apple.GaussianSACPolicy, learning_rate=1e-9)
        learner = apple.AppleLearner(apple.JackalVectorEnv(32, path), policy=policy)
        if name == "full":
            learner.buffer.states[:] = 0.25
            learner.buffer.normalized_actions[:] = 0.25
            learner.buffer.count = learner.buffer.capacity
        rates[f"{name}_signals_per_s"] = (
            signals / measure_seconds(partial(apple.train, learner, signals))[0]
        )
    return rates | {"memory_mb": psutil.Process().memory_info().rss / 2**20}


def measure_updates(
    width: int = 128, batch_size: int = 256, round_count: int = 10
) -> dict[str, float]:
    """Time a SAC update here and in Stable-Baselines3, interleaved, including buffer sampling."""
    torch.set_num_threads(1)
    sb3_model = SAC(
        "MlpPolicy",
        gymnasium.make("apple/Jackal-v0"),
        buffer_size=1000,
        learning_starts=1000,
        policy_kwargs={"net_arch": [width, width]},
        device="cpu",
    ).learn(300)
    sb3_model.set_logger(Logger(None, []))
    learner = apple.AppleLearner(
        apple.JackalVectorEnv(32),
        model=lambda **sizes: apple.FeedbackModel(hidden=(width, width), **sizes),
        policy=lambda model: apple.GaussianSACPolicy(model, (width, width)),
        batch_size=batch_size,
    )
    apple.train(learner, 320)
    apple_seconds, sb3_seconds = np.median(
        [
            [
                measure_median_seconds(operation, 15)
                for operation in (learner.update, lambda: sb3_model.train(1, batch_size))
            ]
            for _ in range(round_count)
        ],
        axis=0,
    )
    return {
        "ours_ms": 1e3 * apple_seconds,
        "sb3_ms": 1e3 * sb3_seconds,
        "ratio": apple_seconds / sb3_seconds,
    }


def run_benchmark(path: Path | None = None) -> dict:
    """Time both paper presets on the worlds at ``path``."""
    presets = {
        preset: measure_training(preset, path) for preset in ("paper_continuous", "paper_discrete")
    }
    return presets | {"buffer": measure_full_buffer(path), "update": measure_updates()}
