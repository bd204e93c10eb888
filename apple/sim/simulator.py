"""The simulator's Python interface: it validates arguments and calls the control loop."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from apple.fields import check_instance
from apple.kernels.memory import create_record
from apple.planners.batch_backend import BatchBackend
from apple.planners.batch_controller import ControllerInputs
from apple.planners.costmap.settings import INFLATION_RADIUS, LAYER_PARAMETERS
from apple.planners.stacks.move_base.backend import MoveBaseBackend
from apple.records import EpisodeMetrics, GoalStatus, Outcome
from apple.robots.robot import Robot, Rules
from apple.runtime.checks import (
    FloatArray,
    InputError,
    IntArray,
    check_array,
    check_choice,
    check_integer,
    check_number,
)
from apple.sim.control_loop import BOTH_PHASES, FINISH_PHASE, PREPARE_PHASE, run_cycles
from apple.sim.obstacle_tree import build_obstacle_tree
from apple.sim.scheduler import Scheduler, get_default_thread_count
from apple.sim.state import STATE, RobotBatch, RobotModel
from apple.sim.workspace import ThreadWorkspace
from apple.worlds.world import World

MAX_ROBOTS = 4096


class _ThreadBuffers(NamedTuple):
    workspace: ThreadWorkspace
    stack: Any
    controller: Any


class Simulator:
    """A batch of robots, each under its own navigation stack in its own world.

    An episode depends only on its world, its seed and the parameters set during it: not on the
    batch, the threads, or how time is divided into calls.

    Args:
        worlds: The worlds that episodes may use.
        count: The number of robots. They are idle until :meth:`reset`.
        robot: The robot and its navigation stack.
        rules: When episodes start and end.
        threads: The number of cores to use; by default, all.
    """

    def __init__(
        self,
        worlds: Sequence[World],
        count: int = 1,
        robot: Robot | None = None,
        rules: Rules | None = None,
        threads: int | None = None,
    ) -> None:
        self.robot: Robot = check_instance("robot", robot or Robot(), Robot)
        if not self.robot.is_simulated:
            raise InputError(
                f"The robot's controller, {self.robot.unsimulated_controller}, is not simulated. "
                "Learn on the running robot with --ros; or, to simulate "
                f"{self.robot.planner.controller_name} in its place, add --controller "
                "trajectory_planner (in Python: read_robot(..., controller='trajectory_planner'))."
            )
        self.rules: Rules = check_instance("rules", rules or Rules(), Rules)
        self.count = check_integer("The number of robots", count, 1, MAX_ROBOTS)
        threads = get_default_thread_count() if threads is None else threads
        self.threads = min(check_integer("threads", threads, 1), self.count)
        if not isinstance(worlds, Sequence) or not worlds:
            raise InputError(
                "worlds must be a list of at least one World, as load_worlds() returns."
            )
        self.worlds: list[World] = [check_instance("Each world", world, World) for world in worlds]
        self.world_indices = np.zeros(self.count, int)
        """The index of each robot's world."""
        self._specs = self.robot.get_parameter_specs()
        self._stack = MoveBaseBackend(self.robot.move_base, self._specs, self.worlds, self.count)
        self.global_resolution = self._stack.global_resolution
        """Metres per cell of the finest global costmap."""
        for name, global_value in self._stack.global_inflation.items():
            self.check_range(name, *sorted([global_value, self._specs[name].default]))
        fields = [(x.name, "i8" if x.role == "count" else "f8") for x in self._specs.values()]
        self._default_parameters = tuple(spec.default for spec in self._specs.values())
        self._parameters = np.array([self._default_parameters] * self.count, fields)
        self._controller = self.robot.planner.create_backend(self.robot.move_base, self._parameters)
        self._tree, self._tree_roots, self._max_shape_count = build_obstacle_tree(
            self.worlds, self.robot
        )
        self._model = RobotModel.build(self.robot, self.rules, self.period)
        self._robots = RobotBatch.build(self.count, self._model.lidar)
        self._initial_state = create_record(STATE, needs_first_scan=True, clock_start=-1)
        self._imperfections = attrs.astuple(self.robot.imperfections)
        self._scheduler = Scheduler(self.threads)

    @property
    def period(self) -> float:
        """Seconds per control cycle."""
        return 1 / self.robot.move_base.controller_frequency

    @property
    def state(self) -> Any:
        """A record per robot, with fields such as ``["truth"]["x"]`` and ``"outcome"``."""
        return self._robots.state

    @property
    def ranges(self) -> FloatArray:
        """The newest scans in metres, shape ``(robots, beams)``; infinity for no return."""
        return self._robots.ranges[:, : self.robot.lidar.beams]

    @property
    def outcomes(self) -> IntArray:
        """Each robot's :class:`Outcome`."""
        return self.state["outcome"].copy()

    @property
    def episode_times(self) -> FloatArray:
        """Seconds on each episode's clock, which starts when the robot leaves its start."""
        return self.state["time"].copy()

    @property
    def cycle_counts(self) -> IntArray:
        """The number of control cycles since each robot's reset."""
        return self.state["ticks"].copy()

    @property
    def clearances(self) -> FloatArray:
        """Metres between each body and the nearest obstacle, up to 1."""
        return self.state["clearance"].copy()

    @property
    def goal_distances(self) -> FloatArray:
        """Metres from each robot to its world's goal, in a straight line."""
        state = self.state
        return np.hypot(
            state["goal_x"] - state["truth"]["x"], state["goal_y"] - state["truth"]["y"]
        )

    @property
    def ground_truth(self) -> FloatArray:
        """Rows of x, y, yaw, speed and turn rate in the world frame, shape ``(robots, 5)``."""
        return self._copy_as_table("truth")

    @property
    def odometry(self) -> FloatArray:
        """Rows of x, y, yaw, speed and turn rate in odom, shape ``(robots, 5)``."""
        return self._copy_as_table("odom")

    @property
    def commands(self) -> FloatArray:
        """The last velocity commands ``(vx, vy, wz)``, shape ``(robots, 3)``."""
        return self._copy_as_table("command")

    def reset(self, robot: int, world: int, seed: int | Sequence[int]) -> None:
        """Put a robot at the start of a world, with default parameters and empty costmaps.

        It takes its first scan and plan in the next :meth:`advance`, even one of zero seconds.
        """
        robot_index = self._check_robot_index(robot)
        world_index = check_integer("world", world, 0, len(self.worlds) - 1)
        new_world = self.worlds[world_index]
        rng = np.random.default_rng(seed)
        self.world_indices[robot_index] = world_index
        self.state[robot_index] = self._initial_state
        self._robots.command_history[robot_index] = 0
        state = self.state[robot_index]
        x, y, yaw = new_world.start + self.rules.start_noise * rng.uniform(-1, 1, 3)
        state["truth"] = x, y, yaw, 0, 0
        state["odom"] = 0, 0, yaw, 0, 0
        state["start_x"], state["start_y"] = x, y
        state["goal_x"], state["goal_y"] = new_world.goal
        state["tree_root"] = self._tree_roots[world_index]
        state["time_limit"] = self.rules.limit_in([new_world])
        state["localization_state"]["yaw"] = yaw
        state["is_localized"] = self._stack.layouts.has_static_map(new_world)
        # Only a localised robot knows its offset from the nominal start.
        odom_origin = (x, y) if state["is_localized"] else tuple(new_world.start[:2])
        state["odom_goal"] = *(new_world.goal - odom_origin), 0
        state["generator"]["state"] = rng.integers(2**63)
        *imperfections, spread = self._imperfections
        factors = 1 + spread * rng.uniform(-1, 1, len(imperfections))
        state["noise_model"] = *(imperfections * factors), spread
        state["noise_model"]["costmap_age"] *= rng.random()
        self._parameters[robot_index] = self._default_parameters
        self._stack.reset_robot(robot_index, new_world, odom_origin)
        self._controller.reset_robot(robot_index)

    def stop(self, robot: int) -> None:
        """End a robot's episode as a timeout, so that it is not simulated further."""
        self.state["outcome"][robot] = Outcome.TIMEOUT

    def resume(self, robot: int) -> None:
        """Let a robot drive on although its episode has ended."""
        self.state["outcome"][robot] = Outcome.RUNNING

    def get_parameters(self, names: Sequence[str]) -> FloatArray:
        """Return the values in force, shape ``(robots, len(names))``."""
        return np.array([self._parameters[name] for name in names], float).reshape(-1, self.count).T

    def set_parameters(self, names: Sequence[str], values: FloatArray) -> None:
        """Set any of :meth:`Robot.get_parameter_specs` to values of shape ``(robots, len(names))``.

        A parameter that is not dynamic changes only before an episode's first control cycle.
        """
        values = check_array("Parameters", values, (self.count, len(names)))
        for name, low, high in zip(names, values.min(axis=0), values.max(axis=0), strict=True):
            self.check_range(name, low, high)
        for name, column in zip(names, values.T, strict=True):
            if not self._specs[name].is_dynamic:
                column = np.where(self.state["ticks"] == 0, column, self._parameters[name])
            self._parameters[name] = (
                np.rint(column) if self._specs[name].role == "count" else column
            )
            if name in LAYER_PARAMETERS:
                self._stack.set_inflation(name, column)

    def check_range(self, name: str, low: float, high: float) -> None:
        """Raise unless the robot has this parameter and accepts values from ``low`` to ``high``."""
        spec = self._specs[check_choice("planner parameter", name, self._specs)]
        lower_bound, upper_bound = spec.bounds
        if name == INFLATION_RADIUS.name:
            upper_bound = min(upper_bound, self._stack.max_inflation_radius)
        if low < lower_bound or high > upper_bound:
            check_number(name, low if low < lower_bound else high, lower_bound, upper_bound)

    def steer(self, robot: int, velocity: tuple[float, float] | None) -> None:
        """Drive a robot at ``(v, w)`` whatever its stack commands; ``None`` ends the override."""
        state = self.state[self._check_robot_index(robot)]
        if velocity is not None:
            speed, turn_rate = check_array("velocity", velocity, (2,))
            state["manual_command"] = speed, 0.0, turn_rate
        state["is_manual"] = velocity is not None

    def get_goal(self, robot: int) -> tuple[float, float]:
        """Return the ``(x, y)`` of the stack's goal in odom."""
        return self.state["odom_goal"][robot].item()[:2]

    def set_goal(self, robot: int, pose: Sequence[float] | None) -> None:
        """Give the stack a goal ``(x, y, yaw)`` in odom; ``None`` cancels its goal.

        The episode's outcome still depends on its world's goal.
        """
        robot_index = self._check_robot_index(robot)
        state = self.state[robot_index]
        if pose is None:
            self._stack.cancel_goal(robot_index)
        else:
            state["odom_goal"] = tuple(check_array("The goal", pose, (3,)))
            self._stack.start_goal(robot_index, state["ticks"] * self.period)
        self._controller.start_goal(robot_index)

    def get_goal_status(self, robot: int) -> GoalStatus:
        """Return whether the stack is navigating, has reached its goal or has aborted it."""
        return self._stack.get_goal_status(robot)

    def get_odom_origin(self, robot: int) -> tuple[float, float] | None:
        """Return a robot's estimate of odom's origin on its map; ``None`` without localisation."""
        state = self.state[robot]
        if not state["is_localized"]:
            return None
        shift_x, shift_y = state["localization_state"][["shift_x", "shift_y"]].item()
        return state["start_x"] - shift_x, state["start_y"] - shift_y

    def get_episode_metrics(self, robot: int) -> EpisodeMetrics:
        """Return the totals of a robot's episode."""
        state = self.state[robot]
        distance, roughness, weighted_clearance, weight = state["totals"].item()
        duration = float(state["ticks"] * self.period)
        return EpisodeMetrics(
            duration,
            distance,
            weighted_clearance / weight if weight else float(state["clearance"]),
            roughness / duration if duration else 0.0,
            *self._stack.get_failure_counts(robot),
        )

    def clear_costmaps(self, robot: int) -> None:
        """Remove every sensed obstacle from a robot's costmaps."""
        self._stack.clear_costmaps(self._check_robot_index(robot))

    def plan(self, robot: int) -> FloatArray:
        """Return a robot's whole global plan in odom, shape ``(points, 2)``."""
        return self._stack.get_plan(robot)

    def get_pruned_plan(self, robot: int) -> FloatArray:
        """Return :meth:`plan` without the points that the robot has passed."""
        return self._stack.get_plan(robot, is_pruned=True)

    def plans(self, points: int) -> FloatArray:
        """Return the global plans in each robot's frame, from the point nearest to it on.

        The shape is ``(robots, points, 2)``. A short plan repeats its end; no plan is all zeros.
        """
        return self._stack.get_local_plans(self.state["odom"], check_integer("points", points, 1))

    def cycles(self, seconds: float) -> int:
        """Return the number of control cycles in ``seconds``, which must be an integer."""
        cycle_count = check_number("The period in seconds", seconds, 0) / self.period
        if abs(cycle_count - round(cycle_count)) > 1e-6:
            raise InputError(
                f"{seconds:g} s is not a multiple of the {self.period:g} s control cycle."
            )
        return round(cycle_count)

    def advance(self, seconds: float) -> None:
        """Run every robot for ``seconds``, or until its episode ends."""
        cycle_count = self.cycles(seconds)
        if not isinstance(self._controller, BatchBackend) or not cycle_count:
            self._run_kernel(cycle_count, BOTH_PHASES)
            return
        for _ in range(cycle_count):
            if not (self.state["outcome"] == Outcome.RUNNING).any():
                break
            self._run_kernel(1, PREPARE_PHASE)
            inputs = self._get_controller_inputs(self._controller.controller.plan_point_count)
            self._controller.compute_commands(inputs)
            self._run_kernel(1, FINISH_PHASE)

    def start(self, seconds: float) -> None:
        """Like :meth:`advance`, but return at once. Call nothing else before :meth:`wait`."""
        cycle_count = self.cycles(seconds)
        if isinstance(self._controller, BatchBackend):
            self._scheduler.start(functools.partial(self.advance, seconds), 1)
        else:
            self._scheduler.start(self._create_task(cycle_count, BOTH_PHASES), self.threads)

    def wait(self) -> None:
        """Wait for the period that :meth:`start` began."""
        self._scheduler.wait()

    def close(self) -> None:
        """Let the threads exit."""
        self._scheduler.close()

    def _check_robot_index(self, robot_index: int) -> int:
        return check_integer("robot", robot_index, 0, self.count - 1)

    def _copy_as_table(self, field: str) -> FloatArray:
        return self.state[field].copy().view(np.float64).reshape(self.count, -1)

    def _run_kernel(self, cycle_count: int, phases: int) -> None:
        has_work = self.state["outcome"] == Outcome.RUNNING
        if not cycle_count:
            has_work &= self.state["needs_first_scan"] != 0
        thread_count = min(self.threads, int(has_work.sum()))
        self._scheduler.run(self._create_task(cycle_count, phases), thread_count)

    def _create_task(self, cycle_count: int, phases: int) -> Callable[[], None]:
        """Return a function that any number of threads can call to share the batch."""
        robot_counter = np.zeros(1, np.int64)
        shared = self._robots, self._tree, self._model
        return lambda: run_cycles(*shared, *self._get_buffers(), cycle_count, phases, robot_counter)

    def _get_buffers(self) -> _ThreadBuffers:
        storage = self._scheduler.thread_local
        if not hasattr(storage, "buffers"):
            storage.buffers = _ThreadBuffers(
                ThreadWorkspace.build(self._max_shape_count),
                self._stack.create_buffers(self._model.lidar),
                self._controller.create_buffers(self._stack.local_layout),
            )
        return storage.buffers

    def _get_controller_inputs(self, plan_point_count: int) -> ControllerInputs:
        odometry = self.odometry
        goals = self._copy_as_table("odom_goal") - odometry[:, :3]
        rotations = np.exp(-1j * odometry[:, 2])
        positions = (goals[:, 0] + 1j * goals[:, 1]) * rotations
        headings = np.remainder(goals[:, 2] + np.pi, 2 * np.pi) - np.pi
        return ControllerInputs(
            plans=self.plans(plan_point_count),
            velocities=np.column_stack([odometry[:, 3], np.zeros(self.count), odometry[:, 4]]),
            poses=odometry[:, :3],
            goals=np.column_stack([positions.real, positions.imag, headings]),
            scans=self.ranges.copy(),
            scan_angles=self.robot.lidar.angles,
            is_active=self._stack.get_controlling_mask() & (self.outcomes == Outcome.RUNNING),
            period=self.period,
            costmap_origins=self._stack.get_costmap_origins(),
            costmap_resolution=self.robot.move_base.local_resolution,
            render_costmaps=functools.partial(
                self._stack.render_costmaps, self._get_buffers().stack
            ),
        )
