"""Robots that run in real time, independently of the learner's thread."""

import abc
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from apple.envs.fleet import Fleet, SimulatedFleet, Status
from apple.envs.render import transform_to_world
from apple.methods.imitation.demonstrations import Moment
from apple.planners.adapter import PlannerAdapter
from apple.records import Outcome
from apple.robots.limits import get_speed_limit, get_turn_rate_limit
from apple.robots.robot import Robot
from apple.runtime.checks import FloatArray, InputError, check_number
from apple.runtime.encoder import Readings
from apple.sim.stall_detector import StallDetector
from apple.teach.controls import Controls
from apple.worlds.scene import serialize_scene
from apple.worlds.world import World

ViewData = dict[str, Any]
_MAX_SCAN_POINTS = 240
_MAX_PLAN_POINTS = 80
STALL_TIMEOUT_SECONDS = 8.0
_STALL_DISTANCE_METERS = 0.5
"""An episode ends once the robot has stayed within this distance for the timeout."""
_MIN_VIEW_INTERVAL_SECONDS = 0.004
_VIEW_LOOKAHEAD_METERS = 12.0
"""The length of the plan that the page shows."""


class LiveRobot(Fleet):
    """A fleet of one robot that follows its ``controls`` and provides a view for the page.

    In the mode ``teaching`` its planner drives, in ``wheel`` it follows :meth:`command`, and
    otherwise it is stopped. :meth:`wait` may return early if teaching stops.

    Args:
        robot: The robot whose parameter specs label the page; by default, the Jackal.
    """

    speed = 1.0
    """The ratio of the robot's time to wall time."""
    limits = (1.2, 0.4, 1.6)
    """The forward and backward speed (m/s) and the turn rate (rad/s) at full manual throttle."""

    def __init__(self, robot: Robot | None = None) -> None:
        self.controls = Controls()
        self.parameter_specs = (robot or Robot()).get_parameter_specs()
        self.scene: ViewData = {}
        """The geometry that is constant during an episode. It is replaced, never mutated."""
        self.view: ViewData = {}
        """The current pose, velocity, scan and plan, from :func:`create_view`."""

    @property
    def problem(self) -> str:
        """The reason that the policy is inactive, such as a missing goal; empty if it is active."""
        return ""

    def idle(self, seconds: float) -> None:
        """Wait for ``seconds`` outside any feedback period."""
        time.sleep(seconds)

    def command(self) -> tuple[float, float]:
        """Return the manually commanded speed (m/s) and turn rate (rad/s)."""
        throttle, turn = self.controls.steering
        forward, backward, turn_rate = self.limits
        return throttle * (forward if throttle > 0 else backward), turn * turn_rate

    def skip(self) -> None:
        """Abort the current episode."""
        raise InputError("Only a simulated robot can skip to another world.")

    @abc.abstractmethod
    def moment(self) -> tuple[Moment, dict[str, Any]]:
        """Return a row for a demonstration, and its beams' ``angles`` and any ``goal`` in odom."""


def create_view(
    clock: float, pose: Sequence[float], readings: Readings, offset: float = 0.0
) -> ViewData:
    """Return the page's view of a robot at ``(x, y, yaw)``, with points in integer centimetres.

    ``offset`` is the lidar's distance ahead of the robot's centre, in metres.
    """

    def to_world_centimeters(points: FloatArray, max_point_count: int) -> list[int]:
        sampled_points = points[:: len(points) // max_point_count + 1]
        return np.rint(100 * transform_to_world(sampled_points, *pose)).astype(int).ravel().tolist()

    has_return = np.isfinite(readings.ranges[0])
    ranges = readings.ranges[0, has_return]
    angles = readings.angles[has_return]
    hits = np.column_stack([ranges * np.cos(angles) + offset, ranges * np.sin(angles)])
    return {
        "clock": round(clock, 3),
        "pose": np.round(pose, 3).tolist(),
        "velocity": np.round(readings.velocity[0], 2).tolist(),
        "scan": to_world_centimeters(hits, _MAX_SCAN_POINTS),
        "plan": to_world_centimeters(readings.plan[0], _MAX_PLAN_POINTS),
    }


class RealTimeRobot(LiveRobot):
    """Runs a simulated fleet of one robot in a background thread, one control cycle at a time.

    Like a real robot, it continues with its last parameters if the next ones are late.

    Args:
        fleet: The simulated robot.
        speed: The ratio of simulated time to wall time. Above 1, which is for scripted raters, the
            robot waits for each decision.
    """

    def __init__(self, fleet: SimulatedFleet, speed: float = 1.0) -> None:
        super().__init__(fleet.simulator.robot)
        self.speed = check_number("speed", speed, 0.1, 1000)
        self._fleet = fleet
        self.simulator = fleet.simulator
        forward, backward, turn_rate = self.limits
        speed_limit = get_speed_limit(self.simulator.robot)
        turn_rate = min(turn_rate, get_turn_rate_limit(self.simulator.robot))
        self.limits = min(forward, speed_limit), min(backward, speed_limit), turn_rate
        self._state_changed = threading.Condition()
        self.planner = _SynchronizedPlanner(fleet.planner, self._state_changed)
        self._period_end_cycle = self._cycle_count = 0
        self._stall_detector = StallDetector(self.simulator, STALL_TIMEOUT_SECONDS)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run_control_loop, name="robot", daemon=True)

    @property
    def world(self) -> World:
        """The world of the current episode."""
        return self.simulator.worlds[self.simulator.world_indices[0]]

    def reset(self, robots: Sequence[int], rng: np.random.Generator) -> None:
        """Begin an episode in a world drawn at random."""
        with self._state_changed:
            self._fleet.reset(robots, rng)
            self._period_end_cycle = 0
            world = self.world
            self._stop_if_stalled(has_progressed=True)
            self.scene = serialize_scene(world, self.simulator.robot.size.height) | {
                "goalRadius": self.simulator.rules.goal_radius,
                "body": self.simulator.robot.polygons.round(4).tolist(),
            }
            self._update_view()
        if self._thread.ident is None:
            self._thread.start()

    def start(self, seconds: float) -> None:
        """Begin a period."""
        with self._state_changed:
            self._period_end_cycle = self._cycle_count + self.simulator.cycles(seconds)
            self._state_changed.notify_all()

    def wait(self) -> None:
        """Return when the period or the episode is over, or teaching has stopped."""
        with self._state_changed:
            while (
                self._cycle_count < self._period_end_cycle
                and self._is_running
                and self.controls.mode == "teaching"
            ):
                if not self._thread.is_alive():
                    raise RuntimeError("The simulated robot's control thread has exited.")
                self._state_changed.wait(0.05)

    def sense(self, lookahead: float) -> Readings:
        """Return the newest readings."""
        with self._state_changed:
            return self._fleet.sense(lookahead)

    def status(self) -> Status:
        """Return the episode's status."""
        with self._state_changed:
            return self._fleet.status()

    def skip(self) -> None:
        """Abort the current episode."""
        with self._state_changed:
            if self._is_running:
                self.simulator.stop(0)
                self._update_view()

    def moment(self) -> tuple[Moment, dict[str, Any]]:
        """Return a row for a demonstration, and its beams' angles and its goal."""
        with self._state_changed:
            return Moment.of(self.simulator, 0), {
                "angles": self.simulator.robot.lidar.angles,
                "goal": self.simulator.get_goal(0),
            }

    def close(self) -> None:
        """Stop the thread."""
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()
        self._fleet.close()

    @property
    def _is_running(self) -> bool:
        return self.simulator.outcomes[0] == Outcome.RUNNING

    def _run_control_loop(self) -> None:
        cycle_seconds = self.simulator.period / self.speed
        next_cycle_time = time.monotonic()
        next_view_time = next_cycle_time
        while not self._closed.wait(next_cycle_time - time.monotonic()):
            # Catch up on at most 0.1 s of delay, so that the robot does not appear to jump.
            next_cycle_time = max(next_cycle_time + cycle_seconds, time.monotonic() - 0.1)
            with self._state_changed:
                mode = self.controls.mode
                has_decision = self._cycle_count < self._period_end_cycle or (
                    self._period_end_cycle and self.speed <= 1
                )
                if self._is_running and (mode == "wheel" or (mode == "teaching" and has_decision)):
                    self.simulator.steer(0, self.command() if mode == "wheel" else None)
                    self.simulator.advance(self.simulator.period)
                    self._cycle_count += 1
                    self._stop_if_stalled(has_progressed=mode == "wheel")
                    # With speed > 1, limit view updates to a rate that a page can display.
                    if (
                        time.monotonic() >= next_view_time
                        or self.speed <= 1
                        or not self._is_running
                    ):
                        next_view_time = time.monotonic() + _MIN_VIEW_INTERVAL_SECONDS
                        self._update_view()
                    if self._cycle_count >= self._period_end_cycle or not self._is_running:
                        self._state_changed.notify_all()
                else:
                    self._state_changed.wait(0.02)

    def _stop_if_stalled(self, has_progressed: bool) -> None:
        if (
            self._stall_detector.update(_STALL_DISTANCE_METERS, has_progressed)[0]
            and self._is_running
        ):
            self.simulator.stop(0)

    def _update_view(self) -> None:
        simulator = self.simulator
        self.view = create_view(
            self._cycle_count * simulator.period,
            simulator.ground_truth[0, :3].tolist(),
            self._fleet.sense(_VIEW_LOOKAHEAD_METERS),
            simulator.robot.lidar.offset,
        ) | {
            "seconds": round(float(simulator.episode_times[0]), 2),
            "outcome": int(simulator.outcomes[0]),
        }


class _SynchronizedPlanner(PlannerAdapter):
    """Sets parameters only between control cycles."""

    def __init__(self, planner: PlannerAdapter, state_changed: threading.Condition) -> None:
        super().__init__(planner.space, planner.count)
        self._planner = planner
        self._state_changed = state_changed

    @property
    def controller_name(self) -> str:
        return self._planner.controller_name

    def write(self, values: FloatArray) -> None:
        with self._state_changed:
            self._planner.write(values)

    def read(self) -> FloatArray:
        return self._planner.read()
