"""The sensor topics of a ROS 1 robot, and the validity of their data."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from typing import Any

import numpy as np

from ..checks import FloatArray
from ..client import RosError
from ..encoder import Readings
from ..policy_profile import PolicyProfile
from ..scans import ScanQuality, assess_scan, convert_scan
from ..transforms import TransformTree, crop_plan
from . import system as ros

_STATUS_TIMEOUT_FACTOR = 3
"""move_base publishes its goal status at a lower rate than sensors publish."""
_BLIND_HOLD_SECONDS = 1.0
"""The time for which a blind sector counts after it was last seen, so that speeds do not flap."""


class Sensors:
    """The latest scan, odometry, transforms, global plan and goal status.

    Args:
        scan_topic: The lidar's topic.
        odom_topic: The odometry's topic.
        plan_topics: Topics with the global plan. The latest message on any of them is used.
        action_name: move_base's action.
        base_frame: The robot's frame.
        profile: The lidar that the policy was trained with.
        stale_seconds: The wall time after which data is stale.
    """

    def __init__(
        self,
        scan_topic: str,
        odom_topic: str,
        plan_topics: list[str],
        action_name: str,
        base_frame: str,
        profile: PolicyProfile,
        stale_seconds: float,
    ) -> None:
        self.scan_topic = scan_topic
        self.odom_topic = odom_topic
        self.action_name = action_name
        self.base_frame = base_frame
        self._profile = profile
        self._stale_seconds = stale_seconds
        self.transforms = TransformTree()
        self.scan_received = threading.Event()
        self.scan: Any = None
        self.goal_statuses: dict[str, int] = {}
        """The ``actionlib_msgs/GoalStatus`` of each recent goal, by its ID."""
        self._odom: Any = None
        self._receive_times: dict[str, float] = {}
        self._assessment: tuple[Any, ScanQuality] = (None, ScanQuality(False, ""))
        self._blind_sector = (-math.inf, "")
        """The time of the latest blind sector, and its description."""
        self._active_goal_id = ""
        self._is_plan_current = False
        self._serialized_plan: Any = None
        self._plan: tuple[Any, str, FloatArray] = (None, "", np.zeros((0, 2)))
        """The last valid plan: its serialized message, frame and points."""
        latest_only = {"queue_size": 1, "tcp_nodelay": True, "buff_size": 1 << 22}
        status_topic = f"{action_name}/status"
        self._subscribers = [
            ros.Subscriber("/tf", ros.TFMessage, self._handle_tf, False, tcp_nodelay=True),
            ros.Subscriber("/tf_static", ros.TFMessage, self._handle_tf, True, tcp_nodelay=True),
            ros.Subscriber(scan_topic, ros.LaserScan, self._handle_scan, **latest_only),
            ros.Subscriber(odom_topic, ros.Odometry, self._handle_odom, **latest_only),
            ros.Subscriber(status_topic, ros.GoalStatusArray, self._handle_status, **latest_only),
            # Plans are long and frequent, so only those that are used are deserialized.
            *(ros.Subscriber(x, ros.AnyMsg, self._handle_plan, **latest_only) for x in plan_topics),
        ]

    def get_active_goal_id(self) -> str:
        """Return the ID of the goal that move_base is driving to, or an empty string."""
        return self._active_goal_id if self._is_fresh("status", _STATUS_TIMEOUT_FACTOR) else ""

    def has_plan(self) -> bool:
        """Return whether there is a plan for the active goal."""
        if not self._is_plan_current:
            self._deserialize_plan()
        return self._is_plan_current

    def get_error(self) -> str:
        """Return why the data is unusable, or an empty string."""
        stale_topics = [x for x in (self.scan_topic, self.odom_topic) if not self._is_fresh(x)]
        if stale_topics:
            return f"No usable data on {' or '.join(stale_topics)} for {self._stale_seconds:g} s."
        try:
            if self._assess_scan().is_unusable:
                return (
                    f"No usable data on {self.scan_topic}: most beams are invalid or below "
                    "range_min."
                )
            frame = self._plan[1] or self.base_frame
            if self.transforms.get_age(self.base_frame, frame) > self._stale_seconds:
                return f"The transform from {frame!r} to {self.base_frame!r} is stale."
        except RosError as error:
            return str(error)
        return ""

    def get_blind_sector_warning(self) -> str:
        """Return the description of a recent blind sector, or an empty string."""
        with contextlib.suppress(RosError):  # get_error reports a missing transform.
            self._assess_scan()
        seen_time, warning = self._blind_sector
        is_recent = time.monotonic() - seen_time < _BLIND_HOLD_SECONDS
        return self._assessment[1].blind_sector_warning or (warning if is_recent else "")

    def get_readings(self, lookahead: float) -> Readings:
        """Return the latest readings as a batch of one, with ``lookahead`` metres of plan."""
        scan = self.scan
        twist = self._odom.twist.twist
        self._assess_scan(scan)
        mount = self.transforms.get_matrix(self.base_frame, scan.header.frame_id)
        ranges, angles = convert_scan(scan, mount, self._profile.lidar_offset)
        _, frame, points = self._deserialize_plan()
        plan: FloatArray = np.zeros((1, 2))
        if len(points):
            plan = crop_plan(points, self.transforms.get_matrix(self.base_frame, frame), lookahead)
        velocity = np.array([[twist.linear.x, twist.angular.z]])
        return Readings(ranges[None], angles, plan[None], velocity)

    def close(self) -> None:
        """Unsubscribe."""
        for subscriber in self._subscribers:
            ros.unregister(subscriber)

    def _assess_scan(self, scan: Any = None) -> ScanQuality:
        scan = scan or self.scan
        assessed_scan, quality = self._assessment
        if scan is not assessed_scan:
            mount = self.transforms.get_matrix(self.base_frame, scan.header.frame_id)
            quality = assess_scan(scan, mount, self._profile.field_of_view)
            self._assessment = (scan, quality)
            if quality.blind_sector_warning:
                self._blind_sector = (time.monotonic(), quality.blind_sector_warning)
        return quality

    def _is_fresh(self, source: str, timeout_factor: float = 1) -> bool:
        age = time.monotonic() - self._receive_times.get(source, -math.inf)
        return age <= timeout_factor * self._stale_seconds

    def _deserialize_plan(self) -> tuple[Any, str, FloatArray]:
        message = self._serialized_plan
        if message is not None and message is not self._plan[0]:
            path = ros.Path().deserialize(message._buff)
            points = np.array([(x.pose.position.x, x.pose.position.y) for x in path.poses])
            # As in move_base, a failed replan leaves the previous plan in use.
            if len(points) and np.isfinite(points).all():
                self._plan = message, path.header.frame_id or path.poses[0].header.frame_id, points
                self._is_plan_current = True
        return self._plan

    def _handle_tf(self, message: Any, is_static: bool) -> None:
        self.transforms.add_transforms(message.transforms, is_static)

    def _handle_plan(self, message: Any) -> None:
        self._serialized_plan = message

    def _handle_scan(self, scan: Any) -> None:
        is_well_formed = (
            len(scan.ranges) > 1
            and 0 < abs(scan.angle_increment) < math.pi
            and math.isfinite(scan.angle_min)
            and 0 <= scan.range_min < scan.range_max
        )
        if is_well_formed and _has_new_stamp(scan, self.scan):
            self.scan = scan
            self._receive_times[self.scan_topic] = time.monotonic()
            self.scan_received.set()

    def _handle_odom(self, odom: Any) -> None:
        twist = odom.twist.twist
        if math.isfinite(twist.linear.x + twist.angular.z) and _has_new_stamp(odom, self._odom):
            self._odom = odom
            self._receive_times[self.odom_topic] = time.monotonic()

    def _handle_status(self, message: Any) -> None:
        self.goal_statuses = {x.goal_id.id: x.status for x in message.status_list}
        active_ids = (x for x, code in self.goal_statuses.items() if code == ros.GoalStatus.ACTIVE)
        goal_id = next(active_ids, "")
        if self._active_goal_id and goal_id != self._active_goal_id:
            self._serialized_plan = None
            self._is_plan_current = False
        self._active_goal_id = goal_id
        self._receive_times["status"] = time.monotonic()


def _has_new_stamp(message: Any, previous_message: Any) -> bool:
    """A frozen driver may repeat its last message. Some drivers never set the stamp."""
    stamp = message.header.stamp
    return previous_message is None or stamp.is_zero() or stamp != previous_message.header.stamp
