"""The interface of a user's controller, written in NumPy. Nothing here imports Numba."""

import abc
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np

from apple.planners.controller import Controller, ControllerBackend
from apple.runtime.checks import BoolArray, FloatArray, InputError, IntArray
from apple.runtime.parameter_spec import ParameterSpec
lazy from apple.planners.batch_backend import BatchBackend


@attrs.frozen(kw_only=True, eq=False, slots=False)
class ControllerInputs:
    """What a batch of robots knows in one control cycle, in metres, seconds and radians.

    Row ``i`` is the same robot in every call. All values come from odometry and the lidar.
    """

    plans: FloatArray
    """The global plans from their point nearest to the robot on, in each robot's frame (x forward,
    y left), shape ``(robot_count, point_count, 2)``. Points are about half a costmap cell apart,
    0.025 m by default. A short plan repeats its end; no plan is all zeros."""
    velocities: FloatArray
    """Rows of ``(vx, vy, wz)``, shape ``(robot_count, 3)``."""
    poses: FloatArray
    """Rows of ``(x, y, yaw)`` in odom, which drifts, shape ``(robot_count, 3)``."""
    goals: FloatArray
    """Rows of ``(x, y, yaw)`` in each robot's frame, shape ``(robot_count, 3)``."""
    scans: FloatArray
    """Lidar ranges, shape ``(robot_count, beam_count)``; infinity where nothing returned."""
    scan_angles: FloatArray
    """The direction of each beam in the robot frame, ascending, shape ``(beam_count,)``."""
    is_active: BoolArray
    """Whether a robot's command will be used. False while it plans, recovers or has finished."""
    period: float
    """Seconds per control cycle."""
    costmap_origins: FloatArray
    """The corner of each local costmap's cell ``[0, 0]`` in odom, shape ``(robot_count, 2)``."""
    costmap_resolution: float
    """Metres per costmap cell."""
    _render_costmaps: Callable[[], IntArray]

    @functools.cached_property
    def costmaps(self) -> IntArray:
        """The inflated local costmaps, uint8 of shape ``(robot_count, height, width)``.

        Indexed ``[robot, y, x]`` along odom's axes. 254 is an obstacle, 253 is within the inscribed
        radius of one, and 0 is free. They are computed on first access, so read them during the
        call.
        """
        return self._render_costmaps()


class BatchController(Controller):
    """A local controller in NumPy, used as ``Robot(planner=MyController())``.

    It runs inside the simulated move_base, which provides the costmaps, the global plan and the
    recoveries, and stops the robot within ``MoveBase.xy_goal_tolerance`` of the goal.

    Policies store the class's name and its constructor arguments, which must be JSON values.
    """

    plan_point_count = 200
    """The number of points in each of :attr:`ControllerInputs.plans`."""
    _constructor_arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        """Record the constructor arguments, from which a stored controller is built again."""
        controller = super().__new__(cls)
        object.__setattr__(controller, "_constructor_arguments", (arguments, keywords))
        return controller

    def __init_subclass__(cls, **options: Any) -> None:
        """Record the arguments that ``gin.configurable`` injects, which bypass ``__new__``."""
        super().__init_subclass__(**options)
        if (initialize := vars(cls).get("__init__")) is None:
            return

        @functools.wraps(initialize)
        def initialize_and_record(self: Any, *arguments: Any, **keywords: Any) -> None:
            initialize(self, *arguments, **keywords)
            if type(self).__init__ is cls.__init__:  # Not a call from a subclass's constructor.
                object.__setattr__(self, "_constructor_arguments", (arguments, keywords))

        # gin reads __signature__, and does not follow __wrapped__.
        vars(initialize_and_record)["__signature__"] = inspect.signature(initialize)
        cls.__init__ = initialize_and_record  # type: ignore[method-assign]

    @abc.abstractmethod
    def get_parameter_specs(self) -> tuple[ParameterSpec, ...]:
        """Return the tunable parameters. Their ``bounds`` are the default parameter space."""

    def reset_robots(self, robot_indices: IntArray) -> None:
        """Clear the state of the robots that start an episode. Optional.

        A simulator's first call lists all of its robots.
        """

    @abc.abstractmethod
    def compute_velocity_commands(
        self, inputs: ControllerInputs, parameters: FloatArray
    ) -> FloatArray:
        """Compute one velocity command per robot.

        Args:
            inputs: Odometry, global plan, scan and local costmap of each robot.
            parameters: Values in :meth:`get_parameter_specs` order, shape
                ``(robot_count, parameter_count)``.

        Returns:
            Rows of ``(vx, vy, wz)`` in m/s and rad/s, shape ``(robot_count, 3)``. NaN marks a
            control failure. A differential-drive base ignores ``vy``.
        """

    def create_backend(self, stack: Any, parameters: np.ndarray) -> ControllerBackend:
        """Return the state for one simulator.

        :meta private:
        """
        return BatchBackend(self, stack.xy_goal_tolerance, parameters)


def check_commands(controller: BatchController, commands: Any, robot_count: int) -> FloatArray:
    """Return what ``compute_velocity_commands`` returned as floats, or raise if it is malformed."""
    requirement = (
        f"{controller.controller_name}.compute_velocity_commands must return rows of (vx, vy, wz), "
        f"shape {(robot_count, 3)}"
    )
    try:
        array = np.asarray(commands, float)
    except TypeError, ValueError:
        raise InputError(f"{requirement}, not {commands!r:.80}.") from None
    if array.shape != (robot_count, 3):
        raise InputError(f"{requirement}, not {'None' if commands is None else array.shape}.")
    return array
