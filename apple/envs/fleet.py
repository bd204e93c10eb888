"""The fleet: an environment's interface to simulated or physical robots."""

import abc
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from apple.parameters import ParameterSpace
from apple.planners.adapter import PlannerAdapter
from apple.records import Outcome
from apple.robots.robot import Robot, Rules
from apple.robots.scaling import compute_score, fit_rules
from apple.runtime.checks import BoolArray, FloatArray, IntArray
from apple.runtime.encoder import Readings, StateEncoder
from apple.sim.adapter import SimulatedPlanner
from apple.sim.simulator import Simulator
from apple.worlds.world import World


class Status(NamedTuple):
    """The status of each robot's episode. Every array has shape ``(robots,)``.

    Args:
        outcome: An :class:`~apple.Outcome`.
        time: Seconds on the episode's clock.
        score: The BARN score of a successful episode, otherwise zero.
        remaining: The straight-line distance to the goal, in metres.
        clearance: Metres between the body and the nearest obstacle, up to 1.
    """

    outcome: IntArray
    time: FloatArray
    score: FloatArray
    remaining: FloatArray
    clearance: FloatArray


class Fleet(abc.ABC):
    """Robots that each drive to a goal under a planner whose parameters can be set."""

    planner: PlannerAdapter

    @abc.abstractmethod
    def reset(self, robots: Sequence[int], rng: np.random.Generator) -> None:
        """Start a new episode for the robots with these indices."""

    @abc.abstractmethod
    def start(self, seconds: float) -> None:
        """Start driving for ``seconds``, without blocking."""

    @abc.abstractmethod
    def wait(self) -> None:
        """Block until the period that :meth:`start` began has elapsed."""

    @abc.abstractmethod
    def sense(self, lookahead: float) -> Readings:
        """Return the latest readings, with at least ``lookahead`` metres of each plan."""

    @abc.abstractmethod
    def status(self) -> Status:
        """Return the status of each robot's episode."""

    def valid(self) -> BoolArray:
        """Return whether each robot's last period can be rated. The default is all true."""
        return np.ones(self.planner.count, bool)

    def observe(self, encoder: StateEncoder) -> tuple[FloatArray, Readings]:
        """Return the robots' states, shape ``(robots, features)``, and their readings."""
        readings = self.sense(encoder.lookahead)
        normalized_parameters = None
        if encoder.parameters:
            normalized_parameters = self.planner.space.to_unit(self.planner.read())
        return encoder.encode(readings, normalized_parameters), readings

    def get_info(self) -> dict[str, Any]:
        """Return additional entries of Gymnasium's ``info``: arrays with a row per robot."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release the fleet's resources."""


class SimulatedFleet(Fleet):
    """``count`` simulated robots, each episode in a randomly sampled world.

    The arguments are :class:`~apple.Simulator`'s, and the space of parameters to tune.
    """

    _selected_worlds: Sequence[int] | None = None

    def __init__(
        self,
        worlds: Sequence[World],
        count: int,
        space: ParameterSpace,
        robot: Robot | None = None,
        rules: Rules | None = None,
        threads: int | None = None,
    ) -> None:
        self.simulator = Simulator(worlds, count, robot, rules or fit_rules(robot), threads)
        self.planner = SimulatedPlanner(self.simulator, space)
        self._angles = self.simulator.robot.lidar.angles

    def reset(self, robots: Sequence[int], rng: np.random.Generator) -> None:
        """Start a new episode for the robots with these indices."""
        for robot_index in robots:
            world_index = int(rng.integers(len(self.simulator.worlds)))
            if self._selected_worlds is not None:
                world_index = self._selected_worlds[robot_index]
            self.simulator.reset(robot_index, world_index, int(rng.integers(2**63)))
        self.simulator.advance(0)

    @contextlib.contextmanager
    def select_worlds(self, world_indices: Sequence[int]) -> Iterator[None]:
        """Within this context, :meth:`reset` puts robot ``i`` in world ``world_indices[i]``."""
        self._selected_worlds = world_indices
        try:
            yield
        finally:
            self._selected_worlds = None

    def start(self, seconds: float) -> None:
        """Start simulating in the background."""
        self.simulator.start(seconds)

    def wait(self) -> None:
        """Wait for the simulator."""
        self.simulator.wait()

    def sense(self, lookahead: float) -> Readings:
        """Return the latest readings."""
        simulator = self.simulator
        # navfn's points are half a cell apart, and closer where the path reverses.
        plans = simulator.plans(int(3 * lookahead / simulator.global_resolution) + 3)
        return Readings(simulator.ranges.copy(), self._angles, plans, simulator.odometry[:, 3:])

    def status(self) -> Status:
        """Return the status of each robot's episode."""
        simulator = self.simulator
        outcomes = simulator.outcomes
        times = simulator.episode_times
        scores = np.zeros(simulator.count)
        for index in np.flatnonzero(outcomes == Outcome.SUCCEEDED):
            world = simulator.worlds[simulator.world_indices[index]]
            scores[index] = compute_score(world, times[index], simulator.robot, simulator.rules)
        return Status(outcomes, times, scores, simulator.goal_distances, simulator.clearances)

    def get_info(self) -> dict[str, Any]:
        """Return each robot's ``world`` index and its true ``pose`` (x, y, yaw) in that world."""
        simulator = self.simulator
        return {"world": simulator.world_indices.copy(), "pose": simulator.ground_truth[:, :3]}

    def close(self) -> None:
        """Stop the simulator's threads."""
        self.simulator.close()
