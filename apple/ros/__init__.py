"""Training and deployment beside an unmodified ROS stack. :mod:`apple.runtime` runs on robots."""

lazy from apple.ros.adapter import RosPlanner
lazy from apple.ros.deployment import deploy
lazy from apple.ros.export import export_policy
lazy from apple.ros.fleet import RosFleet
lazy from apple.runtime.client import RosOptions

__all__ = ["RosFleet", "RosOptions", "RosPlanner", "deploy", "export_policy"]
