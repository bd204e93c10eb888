"""Time from a new scan to accepted parameters, on ROS.

By default it starts a master and `apple ros-sim --planner`. With ``--running`` it uses a move_base
that is already driving `apple ros-sim --wall-time`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import apple
from apple.ros.deployment import create_policy_profile
from apple.runtime.connection import RobotConnection
from apple.runtime.deployment import Deployment
from apple.runtime.process import wait_until
from apple.runtime.ros1 import system as ros
from apple.runtime.ros1.goals import GoalClient, create_pose_message
from benchmarks.ros_master import private_master

_DECISIONS = 60


class WorstCasePolicy(apple.TrainedPolicy):
    """Computes a network of the paper's size, then changes every parameter: the worst case."""

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        space = apple.ParameterSpace()
        arrays = {"low": space.low, "high": space.high}
        for i, shape in enumerate([(721, 128), (128, 128), (128, 8)]):
            arrays |= {f"weight{i}": self._rng.normal(size=shape), f"bias{i}": np.zeros(shape[1])}
        super().__init__("squashed", arrays, space, apple.StateEncoder(), 0.05)

    def select(self, states: Any, rng: Any = None) -> Any:
        """Return a new set, slow enough for the robot to be still on its way at the end."""
        super().select(states)
        return self.space.from_unit(self._rng.uniform(-1, [-0.9, *[1] * 7], (1, 8)))


def _summarize_latencies(seconds: list[float]) -> dict[str, float]:
    median, percentile_95 = np.percentile(seconds, [50, 95]) * 1000
    return {"median_ms": round(median, 1), "p95_ms": round(percentile_95, 1)}


def time_decisions(move_base: str) -> dict[str, Any]:
    """Time our decisions from their scan's stamp, and the stock client on the three calls alone."""
    policy = WorstCasePolicy()
    options = apple.RosOptions(move_base, max_turn_rate=3.14, stale_after=10, timeout=10, wait=90)
    connection = RobotConnection(create_policy_profile(policy), options)
    from dynamic_reconfigure.client import Client

    deployment = Deployment(policy, connection)
    goals = GoalClient(move_base, move_base)
    while connection.get_inactive_reason():
        goals.send_goal(create_pose_message("odom", (0, 10, 0)))
        wait_until(lambda: not connection.get_inactive_reason(), 3)
    latencies = []
    stock_latencies = []
    beam_count = len(connection.client.get_readings(0.0).angles)
    while len(latencies) < _DECISIONS:
        connection.client.wait_for_scan(0)
        connection.client.wait_for_scan(10)
        stamp = connection.client.get_scan_stamp()
        if not deployment.select_parameters():
            raise SystemExit(connection.get_inactive_reason())
        latencies.append(time.time() - stamp)
    connection.close()
    names = (
        "TrajectoryPlannerROS",
        "global_costmap/inflater_layer",
        "local_costmap/inflater_layer",
    )
    planner, *layers = (Client(f"{move_base}/{name}", timeout=10) for name in names)
    for _ in range(_DECISIONS):
        values = policy.space.to_dict(policy.select(np.zeros((1, 721)))[0])
        radius = {"inflation_radius": values.pop("inflation_radius")}
        start_time = time.time()
        planner.update_configuration(values | {"min_vel_theta": -values["max_vel_theta"]})
        for layer in layers:
            layer.update_configuration(radius)
        stock_latencies.append(time.time() - start_time)
    return {
        "beams": beam_count,
        "scan_to_accepted": _summarize_latencies(latencies),
        "stock_client_calls_alone": _summarize_latencies(stock_latencies),
    }


def run_benchmark() -> dict[str, Any]:
    """Return timings against our own planner, for the Jackal's lidar and ten times its beams."""
    results: dict[str, Any] = {"load": round(os.getloadavg()[0], 1)}
    with tempfile.TemporaryDirectory() as home, private_master(Path(home)) as env:
        os.environ.update(env)
        for name, beams in ("small", 720), ("large", 7200):
            command = [sys.executable, "-m", "apple", "ros-sim", "--planner", "--wall-time"]
            command += ["-p", f"Lidar.beams = {beams}"]
            with subprocess.Popen(command, env=os.environ | {"ROS_NAMESPACE": name}) as simulator:
                try:
                    results[name] = time_decisions(f"/{name}/move_base")
                finally:
                    simulator.terminate()
        ros.signal_shutdown("Measured.")
    return results


if __name__ == "__main__":
    print(json.dumps(time_decisions("/move_base") if "--running" in sys.argv else run_benchmark()))
