"""Times reading a robot from a rosparam dump, against only parsing the same YAML."""

import json
import tempfile
from pathlib import Path

from ruamel.yaml import YAML

import apple
from benchmarks.timing import measure_median_seconds

_COSTMAP = {
    "robot_radius": 0.2,
    "rolling_window": True,
    "observation_sources": "scan",
    "scan": {"data_type": "LaserScan", "clearing": True},
}
_MOVE_BASE = {
    "TrajectoryPlannerROS": {"max_vel_x": 0.3, "holonomic_robot": False, "meter_scoring": True},
    "local_costmap": _COSTMAP,
    "global_costmap": _COSTMAP,
}


def measure_dump_reading(node_count: int) -> dict[str, float]:
    """Time a dump of move_base and ``node_count`` other nodes, with 30 parameters each."""
    other_nodes = {
        f"node_{i}": {f"parameter_{k}": k / 4 for k in range(30)} for i in range(node_count)
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "dump.yaml")
        yaml = YAML(typ="safe", pure=True)
        yaml.dump({"move_base": _MOVE_BASE, **other_nodes}, path)
        return {
            "read_robot_ms": 1e3 * measure_median_seconds(lambda: apple.read_robot(path), 5),
            "parse_only_ms": 1e3 * measure_median_seconds(lambda: yaml.load(path), 5),
        }


def run_benchmark() -> dict:
    """Time a typical dump, and one ten times its size."""
    return {
        "300_parameters": measure_dump_reading(10),
        "3000_parameters": measure_dump_reading(100),
    }


if __name__ == "__main__":
    print(json.dumps(run_benchmark()))
