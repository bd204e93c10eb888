"""Per-cycle recordings of a policy's episodes, for figures and animations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from apple.evaluation.protocol import create_fleet, run_episodes
from apple.policies.base import ParameterPolicy
from apple.records import Outcome
from apple.robots.robot import Robot, Rules
from apple.runtime.checks import FloatArray
from apple.worlds.world import World


class EpisodeRecording(NamedTuple):
    """One episode, with a row per control cycle."""

    outcome: Outcome
    seconds: FloatArray
    """Simulated time at the end of each cycle."""
    episode_times: FloatArray
    """The episode's clock, which starts when the robot leaves its start."""
    ground_truth: FloatArray
    """Rows of x, y, yaw, speed and turn rate in the world frame."""
    clearances: FloatArray
    parameters: FloatArray
    """The active parameter values, a column per requested name."""

    def select_cycles(self, indices: Any) -> EpisodeRecording:
        """Return the recording of the cycles that a NumPy index selects."""
        return EpisodeRecording(self.outcome, *(column[indices] for column in self[1:]))


def record_episodes(
    policy: ParameterPolicy,
    worlds: Sequence[World],
    parameter_names: Sequence[str],
    robot: Robot,
    rules: Rules,
    seed: int,
) -> list[EpisodeRecording]:
    """Return the first run of :func:`~apple.evaluate` in each world."""
    fleet = create_fleet(policy, worlds, len(worlds), robot, rules, threads=1)
    simulator = fleet.simulator
    history = []

    def record_cycle() -> None:
        history.append(
            (
                simulator.cycle_counts * simulator.period,
                simulator.episode_times,
                simulator.ground_truth,
                simulator.clearances,
                simulator.get_parameters(parameter_names),
            )
        )

    tasks = [(world_index, 0) for world_index in range(len(worlds))]
    for _ in run_episodes(policy, fleet, tasks, seed, record_cycle):
        pass
    columns = [np.array(column) for column in zip(*history, strict=True)]
    return [
        EpisodeRecording(Outcome(simulator.outcomes[i]), *(x[:cycle_count, i] for x in columns))
        for i, cycle_count in enumerate(simulator.cycle_counts)
    ]
