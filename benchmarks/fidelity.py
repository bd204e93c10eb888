"""Replay recordings of the real navigation stack through the simulator's kernels.

Usage: python benchmarks/fidelity.py DIRECTORY

Scores each of local_planner.npz, navfn.npz and inflation.npz that DIRECTORY holds. The last line of
the output is JSON from file stem to the fraction that agrees.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

sys.path.insert(0, str(Path(__file__).parents[1]))  # As a script, it lacks the package's parent.

from apple import MoveBase, PlannerSettings
from apple.planners.navfn import NEUTRAL_COST
from benchmarks.replay import Decision, Replay

MEMORY_FIELDS = (
    *("turned_left", "turned_right", "right_barred", "left_barred", "escaping"),
    *("turn_x", "turn_y", "escape_x", "escape_y", "escape_yaw"),
)
type Recording = dict[str, np.ndarray]


def create_replay(data: Recording, costmap: str, grids: np.ndarray, **settings: object) -> Replay:
    """Return a replay whose costmap has the recorded size and resolution."""
    resolution = float(data.get("resolution", 0.05))
    height, width = (np.array(grids.shape[1:]) + 0.5) * resolution
    size = {"width": width, "height": height, "resolution": resolution}
    return Replay(MoveBase(**{f"{costmap}_{key}": x for key, x in size.items()}, **settings))


def score_local_planner(data: Recording) -> dict[str, float]:
    """Return the fractions of decisions whose command, and whose memory, agree within 1e-6."""
    footprint = {"footprint": data["footprint"], "footprint_padding": 0.0}
    scaled = create_replay(data, "local", data["costmap"], **footprint)
    unscaled = create_replay(data, "local", data["costmap"], meter_scoring=False, **footprint)
    rows = []
    for i, plan in enumerate(np.split(data["plan_xy"], data["plan_offset"][1:-1])):
        planner = PlannerSettings(**dict(zip(data["param_names"], data["params"][i], strict=True)))
        odometry = np.r_[data["pose"][i], data["velocity"][i]]
        inputs = data["costmap"][i], data["origin"][i], plan, odometry, planner
        memory = np.r_[data["live_flags_before"][i], data["live_anchors_before"][i]]
        live = scaled.find_command(*inputs, dict(zip(MEMORY_FIELDS, memory, strict=True)))
        actual_memory = [live.memory[name] for name in MEMORY_FIELDS]
        expected_memory = np.r_[data["live_flags_after"][i], data["live_anchors_after"][i]]
        rows.append(
            [
                matches_result(scaled.find_command(*inputs), data["result"][i]),
                matches_command(live, data["live_ok"][i], data["live_command"][i]),
                matches_result(unscaled.find_command(*inputs), data["result_unscaled"][i]),
                np.allclose(actual_memory, expected_memory, rtol=0, atol=1e-6),
            ]
        )
    matches = np.array(rows)
    variants = ("fresh", "with_memory", "unscaled", "memory_after")
    fractions = {f"local_planner_{name}": matches[:, i].mean() for i, name in enumerate(variants)}
    return {"local_planner": matches[:, :2].all(axis=1).mean(), **fractions}


def matches_result(decision: Decision, result: np.ndarray) -> bool:
    """Compare with a recorded (v, w, cost). A negative cost is a failure, which commands zero."""
    is_valid = result[2] >= 0
    return matches_command(decision, is_valid, result[:2] * is_valid)


def matches_command(decision: Decision, is_valid: bool, command: np.ndarray) -> bool:
    """Compare the validity, the speed and the turn rate."""
    is_close = np.allclose([decision.v, decision.w], command, rtol=0, atol=1e-6)
    return bool(decision.is_valid == is_valid and is_close)


def score_navfn(data: Recording) -> dict[str, float]:
    """Return the fraction of plans with the same success and a path within 2 cm.

    Each is planned twice: as a robot's first plan, and as a replan with a known detour cost.
    """
    replay = create_replay(data, "global", data["costmap"])
    matches = []
    for i, expected in enumerate(np.split(data["path_xy"], data["path_offset"][1:-1])):
        inputs = data["costmap"][i], data["origin"][i], data["start"][i], data["goal"][i]
        distance = np.linalg.norm(data["goal"][i] - data["start"][i])
        direct_cost = NEUTRAL_COST * distance / replay.settings.global_resolution
        detour_cost = (data["goal_potential"][i] - direct_cost) * data["success"][i]
        paths = [replay.find_plan(*inputs, cost) for cost in (0.0, detour_cost)]
        if data["success"][i]:
            matches.append(
                all(
                    x is not None and compute_hausdorff_distance(x, expected) <= 0.02 for x in paths
                )
            )
        else:
            matches.append(all(path is None for path in paths))
    return {"navfn": np.mean(matches)}


def compute_hausdorff_distance(a: np.ndarray, b: np.ndarray) -> float:
    """Return the furthest that a point of either path is from the other's points."""
    return max(KDTree(a).query(b)[0].max(), KDTree(b).query(a)[0].max())


def score_inflation(data: Recording) -> dict[str, float]:
    """Return the fraction of equal cells among those that either costmap has as non-zero."""
    square = float(data["inscribed_radius"]) * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
    replay = create_replay(data, "local", data["cost"], footprint=square, footprint_padding=0.0)
    scaling = float(data["cost_scaling_factor"])
    costs = np.array(
        [
            replay.inflate_costmap(is_lethal, radius, scaling)
            for is_lethal, radius in zip(data["lethal"], data["radius"], strict=True)
        ]
    )
    return {"inflation": (costs == data["cost"])[(costs > 0) | (data["cost"] > 0)].mean()}


SCORERS = {"local_planner": score_local_planner, "navfn": score_navfn, "inflation": score_inflation}
"""The scoring function for each recording's file stem."""


def run_benchmark(directory: Path) -> dict[str, float]:
    """Return every fraction for the recordings in ``directory``."""
    fractions = {}
    for stem, score_recording in SCORERS.items():
        if (path := directory / f"{stem}.npz").is_file():
            with np.load(path) as recording:
                fractions |= score_recording(dict(recording))
    return {name: round(float(fraction), 6) for name, fraction in fractions.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    if not (fractions := run_benchmark(directory)):
        sys.exit(f"Error: {directory} holds none of the recordings {', '.join(SCORERS)} (.npz).")
    print(json.dumps(fractions))
