"""The navigation client for ROS 1 move_base."""

from __future__ import annotations

import contextlib
import functools
import logging
import time
from typing import Any, Callable, Sequence

from ..client import GoalStatus, RosError, RosOptions
from ..encoder import Readings
from ..policy_profile import PolicyProfile
from ..process import call_with_timeout, retry_until_deadline, wait_until
from ..transforms import compute_pose_matrix, get_planar_pose
from . import system as ros
from .goals import GoalClient, create_pose_message
from .graph import Graph
from .parameter_client import Ros1ParameterClient
from .sensors import Sensors

logger = logging.getLogger(__name__)


class Ros1Client:
    """A :class:`~apple.runtime.client.NavigationClient`, which documents the methods."""

    def __init__(self, profile: PolicyProfile, options: RosOptions) -> None:
        ros.start_node()
        self._profile = profile
        self._options = options
        deadline = time.monotonic() + options.wait
        self._graph: Graph = retry_until_deadline(lambda: Graph(options.move_base), deadline)
        self.parameters = Ros1ParameterClient(self._graph.move_base, options.timeout)
        self._resources = contextlib.ExitStack()
        self._is_colliding = False
        self._choice_publisher = self._register(
            ros.Publisher("apple/choices", ros.String, queue_size=10)
        )

    def open_sensors(self) -> None:
        sensors = self._sensors
        self._world_frame = self._get_costmap_parameter("global", "global_frame", "map")

        def get_error() -> str:
            try:
                sensors.transforms.get_matrix(sensors.base_frame, self._world_frame)
            except RosError as error:
                return sensors.get_error() or str(error)
            return sensors.get_error()

        wait_until(lambda: not get_error(), self._options.timeout)
        if error := get_error():
            raise RosError(error)
        topics = f"{sensors.scan_topic} and {sensors.odom_topic}"
        logger.info("Connected to %s, with %s.", self._graph.move_base, topics)

    def get_sensor_error(self) -> str:
        return self._sensors.get_error()

    def get_blind_sector_warning(self) -> str:
        return self._sensors.get_blind_sector_warning()

    def wait_for_scan(self, timeout_seconds: float) -> bool:
        has_new_scan = self._sensors.scan_received.wait(timeout_seconds)
        self._sensors.scan_received.clear()
        return has_new_scan

    def get_scan_stamp(self) -> float:
        return self._sensors.scan.header.stamp.to_sec()

    def get_readings(self, lookahead: float) -> Readings:
        return self._sensors.get_readings(lookahead)

    def get_pose(self) -> tuple[float, float, float]:
        sensors = self._sensors
        return get_planar_pose(sensors.transforms.get_matrix(self._world_frame, sensors.base_frame))

    def is_colliding(self) -> bool:
        return self._is_colliding

    def has_plan(self) -> bool:
        return self._sensors.has_plan()

    def get_active_goal_id(self) -> str:
        return self._sensors.get_active_goal_id()

    def get_goal_status(self, goal_id: str) -> GoalStatus | None:
        code = self._sensors.goal_statuses.get(goal_id)
        if code is None:
            return None
        return GoalStatus(
            is_running=code in (ros.GoalStatus.PENDING, ros.GoalStatus.ACTIVE),
            has_succeeded=code == ros.GoalStatus.SUCCEEDED,
            was_aborted=code == ros.GoalStatus.ABORTED,
        )

    def enable_commands(self) -> None:
        self._goals = GoalClient(self._sensors.action_name, self._graph.move_base)
        self._resources.callback(self._goals.close)
        topic = self._options.manual_topic or self._graph.find_command_topic()
        self._velocity_publisher = self._register(
            ros.Publisher(topic, ros.Twist, queue_size=1, tcp_nodelay=True)
        )
        collision_topic = f"{self._graph.namespace}/collision"
        self._register(ros.Subscriber(collision_topic, ros.Bool, self._handle_collision))

    def get_goal_position(self) -> tuple[float, float] | None:
        target = self._goals.target
        with contextlib.suppress(RosError):
            if target is not None:
                transforms = self._sensors.transforms
                to_world = transforms.get_matrix(self._world_frame, target.header.frame_id)
                pose = compute_pose_matrix(target.pose.position, target.pose.orientation)
                return get_planar_pose(to_world @ pose)[:2]
        return None

    def send_goal(self, pose: Sequence[float] | None = None) -> str:
        if pose is not None:
            return self._goals.send_goal(create_pose_message(self._world_frame, pose))
        return "" if self._goals.target is None else self._goals.send_goal(self._goals.target)

    def cancel_goal(self, goal_id: str) -> None:
        self._goals.cancel_goal(goal_id)

    def publish_velocity(self, speed: float, turn_rate: float) -> None:
        twist = ros.Twist()
        twist.linear.x = speed
        twist.angular.z = turn_rate
        with contextlib.suppress(ros.ROSException):  # A shutdown closes the topic at any time.
            self._velocity_publisher.publish(twist)

    def publish_choice(self, text: str) -> None:
        with contextlib.suppress(ros.ROSException):
            self._choice_publisher.publish(text)

    def reset_simulation(self) -> bool:
        reset_service = f"{self._graph.namespace}/apple_sim/reset"
        if reset_service not in self._graph.services:
            return False
        for name in (reset_service, f"{self._graph.move_base}/clear_costmaps"):
            with contextlib.suppress(RosError):
                call_with_timeout(self._options.timeout, name, ros.ServiceProxy(name, ros.Empty))
        return True

    def get_time(self) -> float:
        return ros.get_time()

    def is_shutdown(self) -> bool:
        return ros.is_shutdown()

    def add_shutdown_callback(self, callback: Callable[[], None]) -> None:
        ros.on_shutdown(callback)

    def close(self) -> None:
        self._resources.close()

    @functools.cached_property
    def _sensors(self) -> Sensors:
        """The subscriptions. Until all topics exist, the error names every missing one."""
        graph = self._graph = Graph(self._graph.move_base)
        options = self._options
        searches: list[Callable[[], Any]] = [
            lambda: graph.find_topic(options.scan, "sensor_msgs/LaserScan", "scan"),
            lambda: graph.find_topic(options.odom, "nav_msgs/Odometry", "odom"),
            lambda: graph.find_plan_topics(options.plan),
            graph.find_action,
        ]
        names = []
        errors = []
        for search in searches:
            try:
                names.append(search())
            except RosError as error:
                errors.append(str(error))
        if errors:
            raise RosError("\n".join(errors))
        scan, odom, plans, action = names
        frame = options.base_frame or self._get_costmap_parameter(
            "local", "robot_base_frame", "base_link"
        )
        sensors = Sensors(scan, odom, plans, action, frame, self._profile, options.stale_after)
        self._resources.callback(sensors.close)
        return sensors

    def _get_costmap_parameter(self, costmap: str, name: str, default: str) -> str:
        return ros.get_parameter(f"{self._graph.move_base}/{costmap}_costmap/{name}", default)

    def _register(self, endpoint: Any) -> Any:
        self._resources.callback(ros.unregister, endpoint)
        return endpoint

    def _handle_collision(self, message: Any) -> None:
        self._is_colliding = message.data
