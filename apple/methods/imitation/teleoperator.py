"""A simulated teleoperator, which records demonstrations for APPLI and APPLD."""

import math

import attrs
import numpy as np

from apple.fields import define_number
from apple.methods.imitation.demonstrations import Demonstration, Moment
from apple.methods.imitation.imitator import LEAD_IN_SECONDS
from apple.methods.imitation.route_planner import RoutePlanner
from apple.records import Outcome
from apple.robots.limits import get_turn_rate_limit
from apple.robots.scaling import compute_speed_scale
from apple.runtime.checks import FloatArray, InputError, check_choice
from apple.sim.simulator import Simulator

_REACTION_SECONDS = 0.1
"""The interval between commands, and between recorded rows."""
_PROGRESS_WINDOW_SECONDS = 3.0
"""The sliding window over which the planner's progress is measured."""
_MIN_PROGRESS_METERS = 0.25
"""A smaller displacement within that window is a failure."""
_MAX_DRIVING_BEARING = 0.9
"""The bearing error, in radians, above which the teleoperator turns in place."""
_MAX_ATTEMPTS = 60


@attrs.frozen(kw_only=True)
class SimulatedTeleoperator:
    """Follows a route planned on the ground truth, at a speed that depends on the clearance.

    Speeds are the Jackal's, and scale with the maximum speed of a robot read from files. It
    monitors the planner under the robot's own parameters. As in the APPLI paper, it then replays
    the episode to just before a failure or slow segment, and takes over there.
    """

    speed: float = define_number(2.0, 0.05, 20.0)
    """The speed in m/s at a clearance of ``room`` or more."""
    tight_speed: float = define_number(1.0, 0.05, 20.0)
    """The speed in m/s at zero clearance."""
    room: float = define_number(0.3, 0.01)
    """The lateral clearance, in metres, that allows the full speed."""
    turn_rate: float = define_number(2.0, 0.05, 20.0)
    """The maximum angular velocity, in rad/s."""
    seconds: float = define_number(3.0, 0.5, 1000.0)
    """The duration of a takeover."""
    rewind: float = define_number(0.75)
    """Metres before a failure at which the takeover starts."""
    slow: float = define_number(0.6, 0.0, 1.0)
    """The planner is slow below this fraction of the teleoperator's target speed."""

    def intervene(
        self, simulator: Simulator, kind: str, rng: np.random.Generator
    ) -> Demonstration | None:
        """Run robot 0 in random worlds until a takeover of this ``kind`` occurs, and return it.

        ``failure`` (type A) is a collision or a stall; ``slow`` is type B. A takeover that ends in
        a collision is discarded. Returns ``None`` after 60 episodes without one.
        """
        check_choice("kind of takeover", kind, ("failure", "slow"))
        speed_scale = compute_speed_scale(simulator.robot)
        for _ in range(_MAX_ATTEMPTS):
            world = int(rng.integers(len(simulator.worlds)))
            seed = int(rng.integers(2**63))
            simulator.reset(0, world, seed)
            positions, has_failed = self._run_planner(simulator)
            if kind == "failure" and not has_failed:
                continue
            route_planner = _create_route_planner(simulator)
            window_length = round(_PROGRESS_WINDOW_SECONDS / _get_command_period(simulator))
            if kind == "failure":
                is_distant = np.linalg.norm(positions - positions[-1], axis=1) >= self.rewind
                start_indices = (
                    np.flatnonzero(is_distant)[-1:] if is_distant.any() else np.zeros(1, int)
                )
            else:
                displacements = np.linalg.norm(
                    positions[window_length:] - positions[:-window_length], axis=1
                )
                expected_distances = [
                    self._compute_target_speed(route_planner, position)
                    * speed_scale
                    * _PROGRESS_WINDOW_SECONDS
                    for position in positions[:-window_length]
                ]
                start_indices = np.flatnonzero(
                    (displacements > _MIN_PROGRESS_METERS * speed_scale)
                    & (displacements < self.slow * np.array(expected_distances))
                )
            if len(start_indices):
                simulator.reset(0, world, seed)
                start_time = rng.choice(start_indices) * _get_command_period(simulator)
                if demonstration := self._record_takeover(
                    simulator, route_planner, kind, start_time, self.seconds
                ):
                    return demonstration
        return None

    def demonstrate(self, simulator: Simulator, rng: np.random.Generator) -> Demonstration:
        """Drive robot 0 from start to goal in a random world, and return the whole run."""
        for _ in range(_MAX_ATTEMPTS):
            simulator.reset(0, int(rng.integers(len(simulator.worlds))), int(rng.integers(2**63)))
            demonstration = self._record_takeover(
                simulator, _create_route_planner(simulator), "whole", 0.0, math.inf
            )
            if demonstration and simulator.outcomes[0] == Outcome.SUCCEEDED:
                return demonstration
        raise InputError(
            f"The simulated teleoperator reached no goal in {_MAX_ATTEMPTS} runs. "
            "Lower SimulatedTeleoperator.speed, or give worlds that the robot fits through."
        )

    def _run_planner(self, simulator: Simulator) -> tuple[FloatArray, bool]:
        """Run the planner until the episode ends or stalls. Return positions and failure."""
        period = _get_command_period(simulator)
        positions = [_get_position(simulator)]
        window_length = round(_PROGRESS_WINDOW_SECONDS / period)
        min_displacement = _MIN_PROGRESS_METERS * compute_speed_scale(simulator.robot)
        while simulator.outcomes[0] == Outcome.RUNNING:
            simulator.advance(period)
            positions.append(_get_position(simulator))
            if (
                len(positions) > window_length
                and math.dist(positions[-1], positions[-1 - window_length]) < min_displacement
            ):
                return np.array(positions), True
        return np.array(positions), simulator.outcomes[0] == Outcome.COLLIDED

    def _record_takeover(
        self,
        simulator: Simulator,
        route_planner: RoutePlanner,
        kind: str,
        start_time: float,
        seconds: float,
    ) -> Demonstration | None:
        """Take over at ``start_time``. Return ``None`` after a collision or without motion."""
        period = _get_command_period(simulator)
        simulator.advance(max(round((start_time - LEAD_IN_SECONDS) / period), 0) * period)
        moments: list[Moment] = []
        while simulator.outcomes[0] == Outcome.RUNNING:
            elapsed = simulator.cycle_counts[0] * simulator.period - start_time + 1e-6
            if elapsed > seconds:
                break
            command = self._compute_command(route_planner, simulator) if elapsed > 0 else None
            moments.append(Moment.of(simulator, 0, command))
            simulator.steer(0, command)
            simulator.advance(period)
        moving_count = sum(m.command is not None and m.command[0] > 0 for m in moments)
        if simulator.outcomes[0] == Outcome.COLLIDED or moving_count < 2:
            return None
        return Demonstration.simulated(moments, simulator, 0, kind)

    def _compute_target_speed(self, route_planner: RoutePlanner, position: FloatArray) -> float:
        """Return the speed for the minimum clearance along the next metre of the route."""
        _, clearance = route_planner.get_lookahead_point(position, 1.0)
        speeds = min(self.tight_speed, self.speed), self.speed
        return float(np.interp(clearance, (0, self.room), speeds))

    def _compute_command(
        self, route_planner: RoutePlanner, simulator: Simulator
    ) -> tuple[float, float]:
        """Return v and w by pure pursuit."""
        position = _get_position(simulator)
        yaw, speed = simulator.ground_truth[0, 2:4]
        dx, dy = route_planner.get_lookahead_point(position, 0.35 + 0.3 * abs(speed))[0] - position
        if not (dx or dy):
            return 0.0, 0.0
        bearing = math.remainder(math.atan2(dy, dx) - yaw, math.tau)
        max_turn_rate = min(self.turn_rate, get_turn_rate_limit(simulator.robot))
        if abs(bearing) > _MAX_DRIVING_BEARING:
            return 0.0, math.copysign(max_turn_rate / 2, bearing)
        curvature = 2 * math.sin(bearing) / math.hypot(dx, dy)
        v = min(
            self._compute_target_speed(route_planner, position)
            * compute_speed_scale(simulator.robot),
            max_turn_rate / max(abs(curvature), 1e-9),
        )
        return v, v * curvature


def _get_command_period(simulator: Simulator) -> float:
    """Return the whole number of control cycles nearest to the reaction time, in seconds."""
    return max(round(_REACTION_SECONDS / simulator.period), 1) * simulator.period


def _get_position(simulator: Simulator) -> FloatArray:
    return simulator.ground_truth[0, :2]


def _create_route_planner(simulator: Simulator) -> RoutePlanner:
    robot = simulator.robot
    world = simulator.worlds[simulator.world_indices[0]]
    return RoutePlanner(world, float(abs(robot.polygons[..., 1]).max()), robot.size.height)
