"""The simulator as a ROS robot that any navigation stack can control."""

import json
import logging
import math
import threading
import time
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from apple.planners.controllers import CONTROLLERS
from apple.records import Outcome
from apple.robots.robot import Robot, Rules
from apple.robots.scaling import compute_score
from apple.ros.sim_planner import SimulatedMoveBase
from apple.runtime.checks import InputError, check_number
from apple.runtime.ros1 import system as ros
from apple.runtime.transforms import set_planar_pose
from apple.sim.simulator import Simulator
from apple.worlds.occupancy import OccupancyMap
from apple.worlds.world import World

logger = logging.getLogger(__name__)
_COMMAND_TIMEOUT_SECONDS = 0.25
"""Simulated seconds after which the Jackal's wheel controller discards a command."""
_LOCKSTEP_TIMEOUT_SECONDS = 1.0
"""Wall seconds that a lockstep cycle waits for the next command of an active planner."""


class SimulatedRobot:
    """Publishes a simulated robot's scan, odometry, tf, clock and collisions; reads ``cmd_vel``.

    With a static map, it also publishes what map_server and amcl would.

    Args:
        worlds: The worlds to simulate. ``apple_sim/next_world`` advances to the next one.
        robot: The robot model; by default the Jackal.
        rules: The rules for the outcome and score in ``apple_sim/episode``.
        seed: The seed of the start poses and the noise.
        planner: Whether to serve move_base's interface too, from the simulated stack.
        wall_time: Whether to stamp with wall time, rather than publish ``/clock``.
        speed: The maximum simulated seconds per wall second.
        lockstep: Whether each step waits for the planner's command.
    """

    def __init__(
        self,
        worlds: Sequence[World],
        robot: Robot | None = None,
        rules: Rules | None = None,
        *,
        seed: int = 0,
        planner: bool = False,
        wall_time: bool = False,
        speed: float = 1.0,
        lockstep: bool = False,
    ) -> None:
        self._speed = check_number("--speed", speed, 0.01, 1000)
        self._lockstep = lockstep
        if wall_time and (speed != 1 or lockstep):
            raise InputError(
                "--speed and --lockstep require the simulated clock. Remove --wall-time."
            )
        ros.check_master()
        self._check_no_other_publishers(wall_time)
        robot = robot or Robot()
        if not planner:
            # costmap_age models move_base's thread latency, which a real move_base already has.
            imperfections = attrs.evolve(robot.imperfections, costmap_age=0.0)
            # Only the body is simulated, so the choice of controller has no effect.
            robot = attrs.evolve(
                robot, imperfections=imperfections, controller=next(iter(CONTROLLERS))
            )
        self.simulator = Simulator(worlds, 1, robot, rules, threads=1)
        self._lock = threading.RLock()
        self._command_received = threading.Event()
        self._seed = seed
        self._reset_count = 0
        self._planner: SimulatedMoveBase | None = None
        self._published_map: OccupancyMap | None = None
        self._reset(0)
        self._wall_time = wall_time
        self._tick_count = round(1 / self.simulator.period)
        if not wall_time:
            ros.call_master("setParam", "/use_sim_time", True)
        ros.start_node("apple_sim")
        message_types = {
            "front/scan": ros.LaserScan,
            "odometry/filtered": ros.Odometry,
            "/tf": ros.TFMessage,
            "/tf_static": ros.TFMessage,
            "collision": ros.Bool,
            "apple_sim/episode": ros.String,
        } | ({} if wall_time else {"/clock": ros.Clock})
        message_types |= {"map": ros.OccupancyGrid} if any(world.map for world in worlds) else {}
        self._publish_functions = {
            topic: ros.Publisher(
                topic,
                message_type,
                queue_size=10,
                tcp_nodelay=True,
                latch=topic in ("/tf_static", "map"),
            ).publish
            for topic, message_type in message_types.items()
        }
        lidar_pose = (self.simulator.robot.lidar.offset, 0.0, 0.0)
        self._publish_functions["/tf_static"](
            _create_transform_message("base_link", "front_laser", lidar_pose, ros.Time())
        )
        ros.Subscriber("cmd_vel", ros.Twist, self._handle_command, tcp_nodelay=True)
        ros.Service("apple_sim/reset", ros.Empty, lambda _: self._reset(self._world_index))
        ros.Service("apple_sim/next_world", ros.Empty, lambda _: self._reset(self._world_index + 1))
        if planner:
            self._planner = SimulatedMoveBase(self.simulator, self._lock)

    def step(self) -> None:
        """Simulate one control cycle, and publish the resulting sensor data."""
        with self._lock:
            self._advance_simulator()
            self._command_received.clear()
            self._publish_state()

    def run(self) -> None:
        """Simulate until interrupted."""
        wall_period = self.simulator.period / self._speed
        next_step_time = time.monotonic()
        episode = self._describe_episode()
        logger.info(
            f"Simulating world {episode['world']}, whose goal is at "
            f"{np.round(episode['goal'], 3).tolist()} in {episode['frame']}. Ctrl-C stops."
        )
        try:
            while not ros.is_shutdown():
                self.step()
                has_recent_command = self._get_command_age() <= _COMMAND_TIMEOUT_SECONDS
                if self._lockstep and has_recent_command:
                    self._command_received.wait(_LOCKSTEP_TIMEOUT_SECONDS)
                # Until the planner sends commands, run no faster than real time so it can plan.
                next_step_time += (
                    max(wall_period, self.simulator.period)
                    if self._lockstep and not has_recent_command
                    else wall_period
                )
                next_step_time = max(next_step_time, time.monotonic() - wall_period)
                time.sleep(max(next_step_time - time.monotonic(), 0))
        finally:
            if not self._wall_time:  # Otherwise, nodes started later would block on /clock.
                ros.call_master("setParam", "/use_sim_time", False)

    @staticmethod
    def _check_no_other_publishers(wall_time: bool) -> None:
        """Raise if a running node publishes the scan, ``/clock`` or, in simulated time, ``/tf``."""
        publishers_by_topic = dict(ros.call_master("getSystemState")[0])
        for topic in (ros.resolve_name("front/scan"), "/clock", *([] if wall_time else ["/tf"])):
            for node in publishers_by_topic.get(topic, ()):
                if ros.is_node_alive(ros.call_master("lookupNode", node)):
                    raise InputError(
                        f"{node} already publishes {topic}. Stop it, or run the simulator on a "
                        "separate ROS master."
                    )

    def _reset(self, world_index: int) -> list[Any]:
        with self._lock:
            names = [*self.simulator.robot.get_parameter_specs()]
            values = self.simulator.get_parameters(names)
            self._world_index = world_index % len(self.simulator.worlds)
            self._reset_count += 1
            self.simulator.reset(0, self._world_index, [self._seed, self._reset_count])
            if self._planner is not None:
                self.simulator.set_parameters(names, values)
            self.simulator.set_goal(0, None)
            self.simulator.advance(0)
            self._command = (0.0, 0.0)
            self._command_tick = -math.inf
            self._result: tuple[Outcome, float] | None = None
            if self._planner is not None:
                self._planner.abort_goal("The simulator was reset.")
        return []

    def _get_command_age(self) -> float:
        return (self._tick_count - self._command_tick) * self.simulator.period

    def _handle_command(self, twist: Any) -> None:
        is_own_message = twist._connection_header["callerid"] == ros.get_name()
        if not is_own_message and math.isfinite(twist.linear.x + twist.angular.z):
            self._command = (twist.linear.x, twist.angular.z)
            self._command_tick = self._tick_count
            self._command_received.set()

    def _advance_simulator(self) -> None:
        self.simulator.steer(
            0, self._command if self._get_command_age() < _COMMAND_TIMEOUT_SECONDS else None
        )
        # After a collision, the robot remains stationary until it is reset.
        if self.simulator.outcomes[0] != Outcome.COLLIDED:
            self.simulator.resume(0)
            self.simulator.advance(self.simulator.period)
        if self._result is None and self.simulator.outcomes[0] != Outcome.RUNNING:
            self._result = (
                Outcome(self.simulator.outcomes[0]),
                float(self.simulator.episode_times[0]),
            )
        self._tick_count += 1

    def _publish_state(self) -> None:
        lidar = self.simulator.robot.lidar
        nanoseconds = self._tick_count * round(self.simulator.period * 1e9)
        stamp = ros.Time.now() if self._wall_time else ros.Time(nsecs=nanoseconds)
        x, y, yaw, linear_velocity, angular_velocity = self.simulator.odometry[0].tolist()
        if odom_origin := self.simulator.get_odom_origin(0):
            self._publish_map(stamp, odom_origin)
        self._publish_functions["/tf"](
            _create_transform_message("odom", "base_link", (x, y, yaw), stamp)
        )
        odom = ros.Odometry(child_frame_id="base_link")
        odom.header.frame_id = "odom"
        odom.header.stamp = stamp
        set_planar_pose(odom.pose.pose.position, odom.pose.pose.orientation, x, y, yaw)
        odom.twist.twist.linear.x = linear_velocity
        odom.twist.twist.angular.z = angular_velocity
        self._publish_functions["odometry/filtered"](odom)
        scan = ros.LaserScan(
            angle_min=-lidar.field_of_view / 2,
            angle_max=lidar.field_of_view / 2,
            angle_increment=lidar.field_of_view / (lidar.beams - 1),
            scan_time=self.simulator.period,
            range_min=lidar.min_range,
            range_max=lidar.max_range,
            ranges=self.simulator.ranges[0].tolist(),
        )
        scan.header.frame_id = "front_laser"
        scan.header.stamp = stamp
        self._publish_functions["front/scan"](scan)
        self._publish_functions["collision"](bool(self.simulator.outcomes[0] == Outcome.COLLIDED))
        self._publish_functions["apple_sim/episode"](json.dumps(self._describe_episode()))
        if self._planner is not None:
            self._planner.process_cycle(stamp)
        # The clock is published last, so that nodes it wakes receive this cycle's data.
        if not self._wall_time:
            self._publish_functions["/clock"](stamp)

    def _publish_map(self, stamp: Any, odom_origin: tuple[float, float]) -> None:
        occupancy_map = self.simulator.worlds[self._world_index].map
        if occupancy_map is not None and occupancy_map is not self._published_map:
            grid = ros.OccupancyGrid()
            self._published_map = occupancy_map
            grid.header.frame_id = "map"
            grid.header.stamp = stamp
            grid.info.resolution = occupancy_map.resolution
            grid.info.height, grid.info.width = occupancy_map.solid.shape
            x, y = occupancy_map.origin
            set_planar_pose(grid.info.origin.position, grid.info.origin.orientation, x, y, 0.0)
            grid.data = (occupancy_map.solid * np.int8(100)).ravel().tolist()
            self._publish_functions["map"](grid)
        self._publish_functions["/tf"](
            _create_transform_message("map", "odom", (*odom_origin, 0.0), stamp)
        )

    def _describe_episode(self) -> dict[str, Any]:
        world = self.simulator.worlds[self._world_index]
        is_localized = self.simulator.get_odom_origin(0) is not None
        outcome, seconds = self._result or (Outcome.RUNNING, float(self.simulator.episode_times[0]))
        score = compute_score(world, seconds, self.simulator.robot, self.simulator.rules)
        return {
            "format": 1,
            "episode": self._reset_count,
            "world": world.name,
            "frame": "map" if is_localized else "odom",
            "goal": (world.goal if is_localized else world.goal - world.start[:2]).tolist(),
            "outcome": outcome.name.lower(),
            "time": round(seconds, 3),
            "score": score if outcome == Outcome.SUCCEEDED else 0.0,
        }


def _create_transform_message(parent: str, child: str, pose: Sequence[float], stamp: Any) -> Any:
    transform = ros.TransformStamped(child_frame_id=child)
    transform.header.frame_id = parent
    transform.header.stamp = stamp
    set_planar_pose(transform.transform.translation, transform.transform.rotation, *pose)
    return ros.TFMessage([transform])
