"""Tests of a user's controller against the interface, on synthetic inputs."""

import copy
import warnings
from collections.abc import Sequence

import numpy as np

from apple.planners.batch_controller import BatchController, ControllerInputs, check_commands
from apple.planners.controller import check_parameter_specs
from apple.planners.costmap.settings import LETHAL
from apple.runtime.checks import FloatArray, InputError

_SCENARIOS = (
    # Plan bearing (rad), plan length (m), speed (m/s), obstacle range (m).
    (0.0, 5.0, 0.0, np.inf),
    (0.6, 5.0, 0.5, 2.0),
    (-1.2, 3.0, 0.2, 0.6),
    (3.0, 5.0, 0.0, 4.0),
    (0.2, 0.4, 0.3, 1.0),
    (0.0, 0.0, 0.0, np.inf),
)
_ALL_SCENARIOS = tuple(range(len(_SCENARIOS)))
_CYCLE_COUNT = 5
_PERIOD = 0.05
_RESOLUTION = 0.05
_COSTMAP_CELLS = 200


def check_controller(controller: BatchController) -> None:
    """Raise :class:`InputError` unless a controller follows the interface.

    It checks the parameter specs, and that the commands have the right shape and are never
    infinite at the defaults and the bounds, repeat after ``reset_robots``, and do not depend on the
    other robots in the batch. It warns of commands that the base cannot follow. The controller
    itself is not changed.
    """
    if not isinstance(controller, BatchController):
        raise InputError(
            f"check_controller takes an instance of a BatchController subclass, not {controller!r}."
        )
    name = controller.controller_name
    specs = check_parameter_specs(name, controller.get_parameter_specs())
    if tuple(controller.get_parameter_specs()) != specs:
        raise InputError(f"{name}.get_parameter_specs must return the same specs in every call.")
    defaults = np.array([spec.default for spec in specs], float)
    lower_bounds, upper_bounds = np.array([spec.bounds for spec in specs], float).T
    method = f"{name}.compute_velocity_commands"
    for label, values in {
        "defaults": defaults,
        "lower": lower_bounds,
        "upper": upper_bounds,
    }.items():
        if np.isinf(_run_episode(copy.deepcopy(controller), _ALL_SCENARIOS, values)).any():
            where = "the defaults" if label == "defaults" else f"the {label} bounds"
            raise InputError(f"{method} returned infinity at {where}. NaN marks a control failure.")

    tested = copy.deepcopy(controller)
    commands = _run_episode(tested, _ALL_SCENARIOS, defaults)
    if np.isnan(commands[:, 0]).any(axis=1).all():
        raise InputError(f"{method} returned only NaN for a straight plan in open space.")
    if not _is_close(_run_episode(tested, _ALL_SCENARIOS, defaults), commands):
        raise InputError(
            f"{method} returned other commands for the same inputs after reset_robots. Clear each "
            "robot's state, and seed any random generator, in reset_robots."
        )
    for scenario in _ALL_SCENARIOS[:-1]:
        alone = _run_episode(copy.deepcopy(controller), [scenario], defaults)
        if not _is_close(alone[:, 0], commands[:, scenario]):
            raise InputError(
                f"{method} returned another command for robot {scenario} in a batch than alone. "
                "Compute row i from row i of the inputs only."
            )
    if (abs(commands[..., 1]) > 0).any():
        warnings.warn(
            f"{method} returned a non-zero vy, which a differential-drive base ignores. "
            "The columns are (vx, vy, wz).",
            stacklevel=2,
        )


def _is_close(actual: FloatArray, expected: FloatArray) -> bool:
    return np.allclose(actual, expected, rtol=1e-5, atol=1e-6, equal_nan=True)


def _run_episode(
    controller: BatchController, scenarios: Sequence[int], values: FloatArray
) -> FloatArray:
    """Return the commands that would be used, shape ``(cycle_count, robot_count, 3)``."""
    robot_count = len(scenarios)
    controller.reset_robots(np.arange(robot_count))
    history = []
    for cycle_index in range(_CYCLE_COUNT):
        inputs = _create_inputs(scenarios, cycle_index, controller.plan_point_count)
        commands = controller.compute_velocity_commands(inputs, np.tile(values, (robot_count, 1)))
        commands = check_commands(controller, commands, robot_count)
        history.append(np.where(inputs.is_active[:, None], commands, 0.0))
    return np.array(history)


def _create_inputs(
    scenarios: Sequence[int], cycle_index: int, point_count: int
) -> ControllerInputs:
    bearings, lengths, speeds, obstacle_ranges = np.array(_SCENARIOS)[list(scenarios)].T
    bearings = bearings * 0.9**cycle_index
    zeros = np.zeros(len(scenarios))
    distances = np.minimum(np.arange(point_count) * _RESOLUTION / 2, lengths[:, None])
    plans = distances[..., None] * np.column_stack([np.cos(bearings), np.sin(bearings)])[:, None]
    scan_angles = np.linspace(-0.75 * np.pi, 0.75 * np.pi, 720)
    costmaps = np.zeros((len(scenarios), _COSTMAP_CELLS, _COSTMAP_CELLS), np.uint8)
    center = _COSTMAP_CELLS // 2
    for i in np.flatnonzero(np.isfinite(obstacle_ranges)):
        costmaps[i, center, center + round(obstacle_ranges[i] / _RESOLUTION)] = LETHAL
    return ControllerInputs(
        plans=plans,
        velocities=np.column_stack([speeds, zeros, zeros]),
        poses=np.zeros((len(scenarios), 3)),
        goals=np.column_stack([plans[:, -1], zeros]),
        scans=np.where(abs(scan_angles) < 0.05, obstacle_ranges[:, None], np.inf),
        scan_angles=scan_angles,
        is_active=lengths > 0,
        period=_PERIOD,
        costmap_origins=np.full((len(scenarios), 2), -center * _RESOLUTION),
        costmap_resolution=_RESOLUTION,
        render_costmaps=lambda: costmaps,
    )
