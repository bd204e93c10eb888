"""Recordings of episodes for the report's animation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from apple.evaluation.recording import EpisodeRecording, record_episodes
from apple.policies.base import ParameterPolicy
from apple.robots.robot import Robot, Rules
from apple.worlds.scene import serialize_scene
from apple.worlds.world import World

_MAX_SCENE_COUNT = 4
_FRAMES_PER_SECOND = 10


def select_worlds_by_path_length(worlds: Sequence[World], max_count: int) -> list[World]:
    """Return up to ``max_count`` worlds, at evenly spaced quantiles of reference path length."""
    sorted_worlds = sorted(worlds, key=lambda world: world.path_length)
    world_count = min(max_count, len(sorted_worlds))
    return [
        sorted_worlds[(2 * i + 1) * len(sorted_worlds) // (2 * world_count)]
        for i in range(world_count)
    ]


def record_scenes(
    policies: Mapping[str, ParameterPolicy],
    worlds: Sequence[World],
    robot: Robot,
    rules: Rules,
    seed: int,
) -> dict[str, Any]:
    """Return the first run of every policy in a sample of ``worlds``, as JSON for ``report.js``."""
    scene_worlds = select_worlds_by_path_length(worlds, _MAX_SCENE_COUNT)
    tuned_names = (name for policy in policies.values() for name in policy.space.names)
    parameter_names = list(dict.fromkeys(tuned_names) or robot.planner.get_default_bounds())
    episodes_by_policy = {
        name: [
            _convert_to_json(recording, 1 / robot.move_base.controller_frequency)
            for recording in record_episodes(
                policy, scene_worlds, parameter_names, robot, rules, seed
            )
        ]
        for name, policy in policies.items()
    }
    scenes = []
    for world_index, world in enumerate(scene_worlds):
        world_episodes = [
            {"policy": name, **episodes[world_index]}
            for name, episodes in episodes_by_policy.items()
        ]
        positions = np.vstack([episode["frames"] for episode in world_episodes])[:, 1:3]
        scene = serialize_scene(world, robot.size.height, positions)
        scenes.append({**scene, "drives": world_episodes})
    return {
        "scenes": scenes,
        "parameters": parameter_names,
        "body": robot.polygons.round(4).tolist(),
        "goalRadius": rules.goal_radius,
    }


def _convert_to_json(recording: EpisodeRecording, cycle_seconds: float) -> dict[str, Any]:
    stride = max(1, round(1 / (_FRAMES_PER_SECOND * cycle_seconds)))
    # The last cycle is always a frame.
    frames = recording.select_cycles(slice((len(recording.seconds) - 1) % stride, None, stride))
    rows = np.column_stack([frames.seconds, frames.ground_truth[:, :4], frames.episode_times])
    has_changed = np.r_[True, np.diff(frames.parameters, axis=0).any(axis=1)]
    choices = np.column_stack([frames.seconds, frames.parameters])[has_changed]
    return {
        "frames": rows.round(3).tolist(),
        "choices": choices.round(4).tolist(),
        "outcome": recording.outcome.name.lower(),
    }
