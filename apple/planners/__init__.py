"""Setting parameters on a planner."""

lazy from apple.planners.adapter import PlannerAdapter
lazy from apple.planners.batch_controller import BatchController, ControllerInputs
lazy from apple.planners.checker import check_controller
lazy from apple.runtime.parameter_spec import ParameterSpec
lazy from apple.sim.adapter import SimulatedPlanner

__all__ = [
    "BatchController",
    "ControllerInputs",
    "ParameterSpec",
    "PlannerAdapter",
    "SimulatedPlanner",
    "check_controller",
]
