"""The before-and-after comparison of policies in one world."""

from collections.abc import Mapping
from typing import Any

from apple.evaluation.animation import record_scenes
from apple.evaluation.protocol import evaluate
from apple.policies.base import ParameterPolicy
from apple.robots.robot import Robot, Rules
from apple.worlds.world import World

_RUN_COUNT = 5


def compare_policies(
    policies: Mapping[str, ParameterPolicy], world: World, robot: Robot, rules: Rules
) -> dict[str, Any]:
    """Simulate ``policies`` in ``world`` from the same start poses.

    Returns the scene and, per policy, a recording of its first run and its successful runs' times.
    """
    recording = record_scenes(policies, [world], robot, rules, seed=0)
    (scene,) = recording["scenes"]
    results = evaluate(policies, [world], _RUN_COUNT, robot=robot, rules=rules, threads=1)
    drives = scene.pop("drives")
    for drive in drives:
        del drive["choices"]
        drive["times"] = [
            episode.time
            for episode in results.episodes
            if episode.policy == drive["policy"] and episode.outcome == "succeeded"
        ]
    scene |= {key: recording[key] for key in ("body", "goalRadius")}
    return {"scene": scene, "drives": drives, "runs": _RUN_COUNT}
