"""Discovery of move_base and its topics in the ROS graph."""

from __future__ import annotations

import posixpath

from ..client import RosError
from . import system as ros

_SERVICE_SUFFIX = "/set_parameters"


class Graph:
    """A snapshot of the graph around the move_base called ``name``, by default the only one."""

    def __init__(self, name: str | None) -> None:
        self._published, self._subscribed, services = map(dict, ros.call_master("getSystemState"))
        self._types = dict(ros.call_master("getTopicTypes"))
        self.services = set(services)
        servers = sorted(
            x[: -len(_SERVICE_SUFFIX)] for x in services if x.endswith(_SERVICE_SUFFIX)
        )
        # move_base starts its own server last, so by then it has all the others.
        candidates = [
            x for x in servers if any(y.startswith(f"{x}/local_costmap") for y in servers)
        ]
        if name:
            expected_name = ros.resolve_name(name)
            if expected_name not in candidates:
                hint = f" Found: {', '.join(candidates)}." if candidates else ""
                raise RosError(f"There is no move_base at {expected_name}. Start it.{hint}")
            candidates = [expected_name]
        else:
            candidates = [x for x in candidates if x.startswith(ros.get_namespace())]
        if not candidates:
            raise RosError(
                f"No move_base is running in {ros.get_namespace()}. Start it; to rehearse without "
                "a robot, run `apple ros-sim --planner`."
            )
        if len(candidates) > 1:
            raise RosError(
                f"There are several move_base nodes: {_format_choices(candidates, 'move-base')}"
            )
        self.move_base: str = candidates[0]
        self.namespace = posixpath.dirname(self.move_base).rstrip("/")
        self.servers = [x for x in servers if x.startswith(f"{self.move_base}/")]
        """The dynamic_reconfigure servers of its planners, costmaps and layers."""
        self._node = services[self.move_base + _SERVICE_SUFFIX][0]

    def find_topic(self, requested_topic: str | None, message_type: str, option_name: str) -> str:
        """Return ``requested_topic``, or else the one that move_base reads or its namespace has."""
        topics = self._filter_topics(self._published, message_type)
        if requested_topic:
            topic = ros.resolve_name(requested_topic)
            if topic not in topics:
                hint = f"These are: {', '.join(topics)}." if topics else "Start its node."
                raise RosError(f"{topic} is not published as a {message_type}. {hint}")
            return topic
        subscribed_topics = [x for x in topics if self._node in self._subscribed.get(x, ())]
        topics = subscribed_topics or [x for x in topics if x.startswith(f"{self.namespace}/")]
        if not topics:
            raise RosError(
                f"No {message_type} is published. Start its node, or name it with --{option_name}."
            )
        if len(topics) > 1:
            raise RosError(
                f"Several topics have a {message_type}: {_format_choices(topics, option_name)}"
            )
        return topics[0]

    def find_plan_topics(self, requested_topic: str | None) -> list[str]:
        """Return the topics of the global plan: the global planner's, and the local one's copy."""
        if requested_topic:
            return [self.find_topic(requested_topic, "nav_msgs/Path", "plan")]
        topics = [
            x
            for x in self._filter_topics(self._published, "nav_msgs/Path")
            if x.startswith(f"{self.move_base}/") and x.endswith(("/plan", "/global_plan"))
        ]
        if not topics:
            raise RosError(f"{self.move_base} publishes no global plan. Name one with --plan.")
        return topics

    def find_action(self) -> str:
        """Return the name of move_base's action, which need not be the node's."""
        goals = self._filter_topics(self._subscribed, "move_base_msgs/MoveBaseActionGoal")
        names = [posixpath.dirname(x) for x in goals if self._node in self._subscribed[x]]
        names = [x for x in names if x.startswith(f"{self.namespace}/")]
        if not names:
            raise RosError(f"{self.move_base} serves no move_base_msgs/MoveBase action.")
        return self.move_base if self.move_base in names else names[0]

    def find_command_topic(self) -> str:
        """Return the topic on which move_base sends velocities."""
        topics = self._filter_topics(self._published, "geometry_msgs/Twist")
        own_topics = (x for x in topics if self._node in self._published[x])
        return next(
            (x for x in own_topics if x.startswith(f"{self.namespace}/")),
            f"{self.namespace}/cmd_vel",
        )

    def _filter_topics(self, topics: dict[str, list[str]], message_type: str) -> list[str]:
        return sorted(x for x in topics if self._types.get(x) == message_type)


def _format_choices(names: list[str], option_name: str) -> str:
    return f"{', '.join(names)}. Choose one with --{option_name}."
