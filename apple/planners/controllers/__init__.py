"""The built-in local controllers: one package each, with ``settings.py`` and its kernels."""

from apple.planners.controller import Controller
from apple.planners.controllers.trajectory_planner.settings import PlannerSettings

CONTROLLERS: frozendict[str, type[Controller]] = frozendict(
    trajectory_planner=PlannerSettings,
)
"""The settings class of each controller, by its ``--controller`` name."""
