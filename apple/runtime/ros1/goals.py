"""Sending goals to move_base, and following those that others send."""

from __future__ import annotations

import uuid
from typing import Any, Sequence

from ..transforms import set_planar_pose
from . import system as ros


def create_pose_message(frame: str, pose: Sequence[float]) -> Any:
    """Return ``(x, y, yaw)`` as a ``geometry_msgs/PoseStamped``."""
    message = ros.PoseStamped()
    message.header.frame_id = frame
    set_planar_pose(message.pose.position, message.pose.orientation, *pose)
    return message


def create_goal_request(target: Any) -> Any:
    """Return a ``move_base_msgs/MoveBaseActionGoal`` with a new id, for a ``PoseStamped``."""
    request = ros.MoveBaseActionGoal()
    request.goal_id.id = f"apple-{uuid.uuid4()}"
    request.goal.target_pose = target
    return request


class GoalClient:
    """A client of the move_base action that never blocks, and outlives a restart of the server."""

    def __init__(self, action: str, move_base: str) -> None:
        self.target: Any = None
        """The latest goal, whichever node sent it, as a ``geometry_msgs/PoseStamped``."""
        self._goal_publisher = ros.Publisher(
            f"{action}/goal", ros.MoveBaseActionGoal, queue_size=10
        )
        self._cancel_publisher = ros.Publisher(f"{action}/cancel", ros.GoalID, queue_size=10)
        self._subscribers = [
            ros.Subscriber(f"{action}/goal", ros.MoveBaseActionGoal, self._handle_request),
            ros.Subscriber(f"{move_base}/current_goal", ros.PoseStamped, self._handle_target),
        ]

    def send_goal(self, target: Any) -> str:
        """Send a goal and return its id, under which move_base's status will list it."""
        request = create_goal_request(target)
        self.target = target
        self._goal_publisher.publish(request)
        return request.goal_id.id

    def cancel_goal(self, goal_id: str) -> None:
        """Cancel one goal."""
        if goal_id:  # An empty ID would cancel all goals.
            self._cancel_publisher.publish(ros.GoalID(id=goal_id))

    def close(self) -> None:
        """Disconnect."""
        for endpoint in (*self._subscribers, self._goal_publisher, self._cancel_publisher):
            ros.unregister(endpoint)

    def _handle_request(self, request: Any) -> None:
        self.target = request.goal.target_pose

    def _handle_target(self, target: Any) -> None:
        self.target = target
