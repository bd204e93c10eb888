"""APPLR against Stable-Baselines3's TD3: ``python -m benchmarks.applr [--steps N] [--seeds N]``.

Both get the ``applr`` preset's state, networks, returns, learning rates, exploration and updates
per step. They train on four fifths of the training worlds and are scored on the other fifth.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.noise import NormalActionNoise

import apple
from apple.methods.training.preparation import TrainingSetup, build_training_setup
from apple.predictors.networks import export_linear_layers


class _TD3(stable_baselines3.TD3):
    """Stable-Baselines3's TD3 with a separate actor learning rate and decaying exploration."""

    preset: apple.TD3Policy

    def _update_learning_rate(self, optimizers: Any) -> None:
        preset = self.preset
        preset_optimizers = preset.actor_optimizer, preset.critic_optimizer
        for optimizer, preset_optimizer in zip(optimizers, preset_optimizers, strict=True):
            optimizer.param_groups[0]["lr"] = preset_optimizer.param_groups[0]["lr"]
        remaining_fraction = self._current_progress_remaining
        self.action_noise._sigma[:] = (
            remaining_fraction * preset.first_noise + (1 - remaining_fraction) * preset.last_noise
        )


def _train_applr(setup: TrainingSetup, steps: int) -> apple.TrainedPolicy:
    return apple.train(setup.learner, steps)


def _train_sb3(setup: TrainingSetup, steps: int) -> apple.TrainedPolicy:
    experiment = setup.experiment
    learner = setup.learner
    space = experiment.space
    encoder = experiment.encoder
    preset = learner.policy
    model = _TD3(
        "MlpPolicy",
        apple.JackalEnv(setup.worlds, space=space, encoder=encoder),
        buffer_size=steps,
        learning_starts=learner.warm_up,
        batch_size=learner.batch_size,
        tau=preset.tau,
        gamma=learner.discount,
        train_freq=round(1 / learner.updates_per_signal),
        gradient_steps=1,
        action_noise=NormalActionNoise(
            np.zeros(len(space)), np.full(len(space), preset.first_noise)
        ),
        n_steps=learner.steps,
        policy_delay=preset.actor_delay,
        target_policy_noise=preset.target_noise,
        target_noise_clip=preset.target_noise_limit,
        policy_kwargs={"net_arch": [layer.out_features for layer in preset.actor[:-1:2]]},
        seed=experiment.seed,
        device="cpu",
    )
    model.preset = preset
    arrays = export_linear_layers(model.learn(steps).actor.mu) | {
        "low": space.low,
        "high": space.high,
    }
    return apple.TrainedPolicy("squashed", arrays, space, encoder, experiment.feedback_period)


def run_benchmark(
    steps: int = 4000, seeds: int = 1, runs: int = 1, path: str | None = None
) -> dict:
    """Return each implementation's validation score and training time, by seed."""
    torch.set_num_threads(1)  # More threads slow down networks of this size.
    training, validation = (apple.load_worlds(path, split) for split in ("fit", "validation"))
    apple.evaluate({"compile": apple.RandomPolicy()}, validation[:1], 1)
    trainers: dict[str, Callable[..., apple.TrainedPolicy]] = {
        "applr": _train_applr,
        "sb3_td3": _train_sb3,
    }
    results = {name: {"score": [], "wall_seconds": [], "cpu_seconds": []} for name in trainers}
    for seed in range(seeds):
        bindings = [f"Experiment.seed = {seed}", f"ApplrLearner.warm_up = {min(steps // 10, 2000)}"]
        for name, train_policy in trainers.items():
            setup = build_training_setup(apple.load_config("applr", bindings), training)
            wall_start = time.monotonic()
            cpu_start = time.process_time()
            policy = train_policy(setup, steps)
            results[name]["wall_seconds"].append(round(time.monotonic() - wall_start, 1))
            results[name]["cpu_seconds"].append(round(time.process_time() - cpu_start, 1))
            score = apple.evaluate({name: policy}, validation, runs).summary(name).score
            results[name]["score"].append(round(score.mean, 3))
    ratios = {
        f"{clock}_ratio": round(
            sum(results["applr"][f"{clock}_seconds"]) / sum(results["sb3_td3"][f"{clock}_seconds"]),
            2,
        )
        for clock in ("wall", "cpu")
    }
    return {"steps": steps, **results, **ratios, "load": round(os.getloadavg()[0], 1)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--runs", type=int, default=1, help="episodes per validation world")
    parser.add_argument(
        "--worlds", dest="path", help="BARN directory; by default, generated worlds"
    )
    print(json.dumps(run_benchmark(**vars(parser.parse_args())), indent=2))
