"""Your own robot: reading its move_base files, fitting presets to it, and writing the result."""

lazy from apple.robots.ros1.reader import read_robot
lazy from apple.robots.ros1.tuned_file import write_tuned
lazy from apple.robots.scaling import fit_rules, fit_space
lazy from apple.robots.summary import RobotWarning, describe_robot

__all__ = ["RobotWarning", "describe_robot", "fit_rules", "fit_space", "read_robot", "write_tuned"]
