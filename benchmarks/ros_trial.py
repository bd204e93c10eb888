"""Score policies under a real move_base that drives `apple ros-sim`, beside their simulated scores.

Start ``apple ros-sim --worlds BARN --split test --lockstep --speed 5`` and a move_base with BARN's
configuration, then: ``python -m benchmarks.ros_trial RUN default --worlds BARN``.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np

import apple
from apple.runtime.process import call_with_timeout, wait_until
from apple.runtime.ros1 import system as ros
from apple.runtime.ros1.goals import GoalClient, create_pose_message

_TIMEOUT_SECONDS = 120.0
"""Wall seconds for anything that should be quick."""


class TrialRunner:
    """The running simulator and move_base."""

    def __init__(self) -> None:
        ros.start_node("apple_trial")
        self.episode: dict[str, Any] = {}
        self._goals = GoalClient("move_base", "move_base")
        self._status: dict[str, int] = {}
        ros.Subscriber("apple_sim/episode", ros.String, self._handle_episode, tcp_nodelay=True)
        ros.Subscriber("move_base/status", ros.GoalStatusArray, self._handle_status)
        self._wait_for(lambda: self.episode, "apple ros-sim")

    def run_episode(self, world: str) -> dict[str, Any]:
        """Drive through one world, from empty costmaps, and return the simulator's result."""
        self._reset("next_world")
        while self.episode["world"] != world:
            self._reset("next_world")
        for _ in range(2):  # The second time, no scan of the last world can be on its way.
            self._pause(0.3)
            call_with_timeout(
                _TIMEOUT_SECONDS,
                "move_base",
                ros.ServiceProxy("move_base/clear_costmaps", ros.Empty),
            )
        self._pause(0.3)
        goal = self._goals.send_goal(
            create_pose_message(self.episode["frame"], (*self.episode["goal"], 0.0))
        )
        self._wait_for(lambda: goal in self._status, "move_base")
        while self.episode["outcome"] == "running":
            self._pause(0.2)
        self._goals.cancel_goal(goal)
        self._wait_for(lambda: self._status.get(goal) != ros.GoalStatus.ACTIVE, "move_base")
        self._pause(0.3)
        return {key: self.episode[key] for key in ("world", "outcome", "time", "score")}

    def _reset(self, service: str) -> None:
        previous_episode = self.episode["episode"]
        call_with_timeout(
            _TIMEOUT_SECONDS, service, ros.ServiceProxy(f"apple_sim/{service}", ros.Empty)
        )
        self._wait_for(lambda: self.episode["episode"] > previous_episode, "apple ros-sim")

    def _pause(self, seconds: float) -> None:
        end = ros.get_time() + seconds
        self._wait_for(lambda: time.sleep(0.02) or ros.get_time() >= end, "The clock")

    def _wait_for(self, predicate: Any, peer_name: str) -> None:
        if not wait_until(predicate, _TIMEOUT_SECONDS):
            raise SystemExit(f"{peer_name} does not answer.")

    def _handle_episode(self, message: Any) -> None:
        self.episode = json.loads(message.data)

    def _handle_status(self, message: Any) -> None:
        self._status = {entry.goal_id.id: entry.status for entry in message.status_list}


@contextlib.contextmanager
def run_deploy_command(source: str) -> Iterator[None]:
    """Run `apple deploy` meanwhile, with the limits raised to a Jackal's."""
    limits = ["--max-speed", "2", "--max-turn-rate", "3.14", "--stale-after", "5", "--wait", "120"]
    command = [sys.executable, "-m", "apple", "deploy", source, *limits]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        try:
            for line in process.stderr:
                print(line, end="", file=sys.stderr)
                if line.startswith("Waiting"):
                    break
            else:
                raise SystemExit("apple deploy did not start.")
            yield
            if process.poll() is not None:
                raise SystemExit("apple deploy stopped early.")
        finally:
            process.terminate()
            print(process.stderr.read(), file=sys.stderr)


def compute_simulated_scores(source: str, worlds: list[Any]) -> dict[str, Any]:
    """Return a policy's mean score in our simulator alone, over 10 runs a world, at both rates."""
    policy = apple.FixedPolicy() if source == "default" else apple.load_policy(source)
    scores = {}
    for rates in ("fast", "barn"):
        results = apple.evaluate(
            {source: policy}, worlds, 10, robot=apple.Robot().with_rates(rates)
        )
        scores[f"simulated_score_{rates}"] = round(fmean(x.score for x in results.episodes), 4)
    print(source, scores, file=sys.stderr, flush=True)
    return scores


def measure_scores(
    sources: list[str], barn: str | None, count: int = 20, runs: int = 1
) -> dict[str, Any]:
    """Return each policy's results on ``count`` test worlds, evenly spread from easy to hard."""
    worlds = apple.load_worlds(barn, "test")
    worlds = [worlds[round(i)] for i in np.linspace(0, len(worlds) - 1, count)]
    results = {source: compute_simulated_scores(source, worlds) for source in sources}
    runner = TrialRunner()
    for source in sources:
        episodes = []
        with contextlib.nullcontext() if source == "default" else run_deploy_command(source):
            for world in worlds * runs:
                episodes.append(runner.run_episode(world.name))
                print(source, episodes[-1], file=sys.stderr, flush=True)
        scores = [episode["score"] for episode in episodes]
        results[source] |= {
            "move_base_score": round(float(np.mean(scores)), 4),
            "standard_error": round(float(np.std(scores, ddof=1) / len(scores) ** 0.5), 4),
            "outcomes": {
                name: sum(episode["outcome"] == name for episode in episodes)
                for name in ("succeeded", "collided", "timeout")
            },
            "episodes": episodes,
        }
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="+", help="Run directories, YAML files or default.")
    parser.add_argument("--worlds", help="The same as the simulator's.")
    parser.add_argument("--count", type=int, default=20, help="How many of the 50 test worlds.")
    parser.add_argument("--runs", type=int, default=1, help="Episodes per world.")
    arguments = parser.parse_args()
    print(
        json.dumps(
            measure_scores(arguments.policies, arguments.worlds, arguments.count, arguments.runs),
            indent=2,
        )
    )
