"""A batched simulator of a wheeled robot under ROS move_base."""

lazy from apple.planners.controllers.trajectory_planner.settings import PlannerSettings
lazy from apple.planners.stacks.move_base.settings import MoveBase
lazy from apple.records import Outcome
lazy from apple.robots.robot import Imperfections, Lidar, Robot, Rules, Wheels
lazy from apple.sim.simulator import Simulator

__all__ = [
    "Imperfections",
    "Lidar",
    "MoveBase",
    "Outcome",
    "PlannerSettings",
    "Robot",
    "Rules",
    "Simulator",
    "Wheels",
]
