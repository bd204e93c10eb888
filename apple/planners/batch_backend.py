"""Runs a :class:`~apple.BatchController` between the two halves of a compiled control cycle."""

import copy
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from apple.kernels.dispatch import implement
from apple.kernels.geometry import compute_distance
from apple.kernels.jit import Array, Record
from apple.planners.batch_controller import BatchController, ControllerInputs, check_commands
from apple.planners.controller import ControllerBackend
from apple.planners.kernel_interface import (
    CONTROL_FAILED,
    CONTROL_VALID,
    GOAL_REACHED,
    ControllerInput,
    compute_velocity_command,
)

_backends_by_controller: weakref.WeakValueDictionary[int, BatchBackend] = (
    weakref.WeakValueDictionary()
)


class BatchControllerBuffers(NamedTuple):
    """The commands that Python computed for this cycle."""

    commands: Array
    goal_tolerance: float


class BatchBackend(ControllerBackend):
    """Calls a user's controller, and checks what it returns.

    While another simulator uses the same controller object, this one uses a deep copy, since a
    controller may keep state by robot index.
    """

    def __init__(
        self, controller: BatchController, goal_tolerance: float, parameters: Array
    ) -> None:
        is_shared = _backends_by_controller.setdefault(id(controller), self) is not self
        self.controller = copy.deepcopy(controller) if is_shared else controller
        self._parameters = parameters
        self._names = [spec.name for spec in controller.get_parameter_specs()]
        self._goal_tolerance = goal_tolerance
        self._commands = np.zeros((len(parameters), 3))
        self._needs_reset = np.ones(len(parameters), bool)

    def create_buffers(self, local_layout: Any) -> BatchControllerBuffers:
        """Return the buffers, which all threads share."""
        return BatchControllerBuffers(self._commands, self._goal_tolerance)

    def reset_robot(self, robot_index: int) -> None:
        """Schedule the controller's ``reset_robots`` call, which is batched."""
        self._needs_reset[robot_index] = True

    def compute_commands(self, inputs: ControllerInputs) -> None:
        """Run the controller for every robot, and store the commands for the kernel."""
        if self._needs_reset.any():
            self.controller.reset_robots(np.flatnonzero(self._needs_reset))
            self._needs_reset[:] = False
        parameters = structured_to_unstructured(self._parameters[self._names], float, copy=True)
        commands = self.controller.compute_velocity_commands(inputs, parameters)
        self._commands[:] = check_commands(self.controller, commands, len(self._commands))


@implement(compute_velocity_command, BatchControllerBuffers)
def _read_velocity_command(
    controller: BatchControllerBuffers,
    robot_index: int,
    controller_input: ControllerInput,
    command: Record,
) -> int:
    goal = controller_input.goal
    if compute_distance(controller_input.odometry, goal.x, goal.y) <= controller.goal_tolerance:
        return GOAL_REACHED
    row = controller.commands[robot_index]
    if not np.isfinite(row[0] + row[1] + row[2]):
        return CONTROL_FAILED
    command.vx, command.vy, command.wz = row[0], row[1], row[2]
    return CONTROL_VALID
