"""Times APPLI's two hot spots, each against a naive baseline. Prints JSON.

Imitation replays a whole CMA-ES population in each call; the baseline replays one set at a time.
The policy runs on NumPy; the baseline is the same classifier in torch. All on one core.
"""

import json
import time
from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import apple
from apple.sim.playback import Playback

POPULATION_SIZE = 12


def _measure_milliseconds(operation: Callable[[], object], repeat_count: int) -> float:
    times = []
    for _ in range(repeat_count + 1):
        start_time = time.process_time()
        operation()
        times.append(time.process_time() - start_time)
    return round(1000 * min(times), 3)


def _measure_replay(demonstration: apple.Demonstration, row_count: int) -> dict[str, float]:
    space = apple.ParameterSpace()
    parameter_sets = space.sample(np.random.default_rng(0), POPULATION_SIZE)
    recording = {
        "odometry": demonstration.odometry[:row_count],
        "ranges": demonstration.ranges[:row_count],
        "angles": demonstration.angles,
    }
    batch, single = (
        Playback(
            apple.Robot(),
            space,
            batch_size,
            interval=0.1,
            route=demonstration.goal,
            threads=1,
            **recording,
        )
        for batch_size in (POPULATION_SIZE, 1)
    )
    return {
        "batched_ms": _measure_milliseconds(lambda: batch.commands(parameter_sets), 3),
        "one_by_one_ms": _measure_milliseconds(
            lambda: [single.commands(x[None]) for x in parameter_sets], 3
        ),
    }


def _measure_decision(learner: apple.AppliLearner, robot_count: int) -> dict[str, float]:
    policy = learner.freeze()
    states = learner.env.states[:1].repeat(robot_count, axis=0)
    return {
        "numpy_ms": _measure_milliseconds(lambda: policy.select(states), 50),
        "torch_ms": _measure_milliseconds(lambda: learner.classifier.predict(states), 50),
    }


def run_benchmark() -> dict:
    """Return CPU times of a generation of imitation, a decision, and a whole training run."""
    worlds = apple.load_worlds(split="train")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        teleoperator = apple.SimulatedTeleoperator(speed=0.8, tight_speed=0.4)
        demonstration = teleoperator.demonstrate(apple.Simulator(worlds), np.random.default_rng(0))
        learner = apple.AppliLearner(apple.JackalVectorEnv(1, worlds, threads=1))
        start_time = time.process_time()
        apple.train(learner, 100_000)
        return {
            "training_seconds": round(time.process_time() - start_time, 1),
            "generation": {
                f"{row_count} rows": _measure_replay(demonstration, row_count)
                for row_count in (10, 100)
            },
            "decision": {
                f"{robot_count} robots": _measure_decision(learner, robot_count)
                for robot_count in (1, 10)
            },
        }


if __name__ == "__main__":
    print(json.dumps(run_benchmark(), indent=2))
