"""The batched environment, which the single one and every learner use."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from apple.envs.fleet import Fleet, SimulatedFleet
from apple.envs.options import (
    check_reset_options,
    parse_autoreset_mode,
    parse_reset_mask,
    resolve_world_indices,
)
from apple.envs.step import Step, build_info
from apple.fields import check_instance
from apple.parameters import ParameterSpace
from apple.records import Outcome
from apple.robots.robot import Robot, Rules
from apple.robots.scaling import compute_speed_scale, create_default_space
from apple.runtime.checks import (
    BoolArray,
    FloatArray,
    InputError,
    check_choice,
    check_integer,
    check_number,
)
from apple.runtime.encoder import StateEncoder
from apple.worlds.splits import load_worlds
from apple.worlds.world import World
lazy from apple.envs.render import draw_top_view


class FeatureCount(int):
    """The length of a state, with the env's settings that a policy built from it inherits."""

    encoder: StateEncoder
    period: float
    robot: Robot
    controller: str | None


class JackalVectorEnv(VectorEnv):
    """A batch of robots under move_base. An action sets a planner's parameters for one period.

    Actions are unit values of ``space`` and observations are ``encoder``'s states. An episode
    terminates at the goal or on a collision, and is truncated at the time limit. Learners use
    :meth:`begin` and :meth:`finish` instead of :meth:`step`.

    Args:
        num_envs: The number of robots.
        worlds: Worlds, or a path whose ``train`` split is read. By default, generated ones.
        space: The parameters to tune.
        encoder: Converts readings to states.
        period: Seconds per step.
        robot: The simulated robot.
        rules: The conditions that end an episode.
        threads: The number of simulator threads; by default, one per core.
        fleet: A custom fleet. ``num_envs``, ``worlds``, ``space``, ``rules`` and ``threads``,
            which configure the default simulated one, then do not apply.
        render_mode: ``"rgb_array"`` or ``None``.
        autoreset_mode: When :meth:`step` resets a robot whose episode has ended: a
            ``gymnasium.vector.AutoresetMode`` or its value. The default is ``SAME_STEP``, but
            ``gymnasium.make_vec`` passes ``NEXT_STEP``, which Gymnasium's wrappers require.
        max_episode_steps: Truncate an episode after this many steps, if it has not ended.
    """

    metadata = {  # noqa: RUF012
        "render_modes": ["rgb_array"],
        "render_fps": 1,
        "autoreset_mode": AutoresetMode.SAME_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        worlds: Sequence[World] | str | Path | None = None,
        *,
        space: ParameterSpace | None = None,
        encoder: StateEncoder | None = None,
        period: float = 1.0,
        robot: Robot | None = None,
        rules: Rules | None = None,
        threads: int | None = None,
        fleet: Fleet | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        max_episode_steps: int | None = None,
    ) -> None:
        self.autoreset_mode = parse_autoreset_mode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        if max_episode_steps is not None:
            max_episode_steps = check_integer("max_episode_steps", max_episode_steps, 1)
        self.max_episode_steps = max_episode_steps
        self.encoder: StateEncoder = check_instance(
            "encoder", encoder or StateEncoder(), StateEncoder
        )
        self.period = check_number("period", period, 0.01, 1000)
        self.render_mode = render_mode and check_choice("render mode", render_mode, ["rgb_array"])
        if fleet is None:
            if worlds is None or isinstance(worlds, str | Path):
                worlds = load_worlds(
                    worlds, "train", check_instance("robot", robot or Robot(), Robot).size
                )
            fleet = SimulatedFleet(
                worlds,
                num_envs,
                create_default_space(robot or Robot()) if space is None else space,
                robot,
                rules,
                threads,
            )
            fleet.simulator.cycles(self.period)
        self.fleet: Fleet = check_instance("fleet", fleet, Fleet)
        self.robot = (
            fleet.simulator.robot if isinstance(fleet, SimulatedFleet) else robot or Robot()
        )
        """The robot that policies trained in this env are intended for."""
        self.worlds: Sequence[World] = (
            fleet.simulator.worlds if isinstance(fleet, SimulatedFleet) else ()
        )
        """The worlds of simulated robots; otherwise empty."""
        self.space = fleet.planner.space
        self.num_envs = fleet.planner.count
        self._speed_scale = self.space.pace or compute_speed_scale(self.robot)
        if not len(self.space):
            raise InputError("The parameter space is empty. Add at least one parameter.")
        bounds = self.encoder.bounds(len(self.space))
        self.single_observation_space = gymnasium.spaces.Box(-bounds, bounds)
        self.single_action_space = gymnasium.spaces.Box(-1.0, 1.0, (len(self.space),))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.states: FloatArray = np.empty((0, len(bounds)), np.float32)
        """The states from which to select the next parameters."""
        self.last_step: Step | None = None
        """The most recent decision period, as a :class:`~apple.Rater` takes it."""
        self._episode_lengths = np.zeros(self.num_envs, int)
        self._needs_reset = np.zeros(self.num_envs, bool)

    @property
    def controller(self) -> str | None:
        """The name of the controller whose parameters are set, if known."""
        return self.fleet.planner.controller_name or None

    @property
    def features(self) -> int:
        """The length of a state. A policy built from it inherits this env's encoder and period."""
        feature_count = FeatureCount(len(self.encoder.bounds(len(self.space))))
        feature_count.encoder = self.encoder
        feature_count.period = self.period
        feature_count.robot = self.robot
        feature_count.controller = self.controller
        return feature_count

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, Any]]:
        """Start new episodes, and return the states and ``info``.

        Args:
            seed: Seeds the worlds and the noise of all subsequent episodes.
            options: ``"reset_mask"`` is a boolean array that selects the robots; by default, all.
                ``"world"`` is an index into :attr:`worlds` or a world's name, or a list with one
                per robot. It applies to this episode; without it, the world is sampled.
        """
        options = check_reset_options(options, ("reset_mask", "world"))
        reset_mask = parse_reset_mask(options.get("reset_mask"), self.num_envs)
        if not reset_mask.all() and not len(self.states):
            raise gymnasium.error.ResetNeeded("The first reset() must include every robot.")
        world_selection: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if options.get("world") is not None:
            if not isinstance(self.fleet, SimulatedFleet):
                raise InputError(
                    f"options['world'] requires a SimulatedFleet, not {type(self.fleet).__name__}."
                )
            world_indices = resolve_world_indices(options["world"], self.worlds, self.num_envs)
            world_selection = self.fleet.select_worlds(world_indices)
        super().reset(seed=seed)
        with world_selection:
            self.restart(np.flatnonzero(reset_mask).tolist())
        return self.states.copy(), _add_masks(self._get_current_info(), reset_mask)

    def restart(self, robots: Sequence[int]) -> None:
        """Start a new episode for the robots with these indices."""
        self.fleet.reset(robots, self.np_random)
        self.states, readings = self.fleet.observe(self.encoder)
        self._reset_velocity = readings.velocity
        self._episode_lengths[list(robots)] = 0
        self._needs_reset[list(robots)] = False

    def begin(self, parameters: FloatArray) -> None:
        """Set parameters, in the planner's units, and start one period in the background."""
        if not len(self.states):
            raise gymnasium.error.ResetNeeded("Call reset() before the first step.")
        self._parameters = self.fleet.planner.set_parameters(parameters)
        self._goal_distances = self.fleet.status().remaining
        self.fleet.start(self.period)

    def finish(self, restart: bool = True) -> Step:
        """Wait for the period to end. If ``restart``, reset the robots whose episodes ended."""
        self.fleet.wait()
        next_states, readings = self.fleet.observe(self.encoder)
        status = self.fleet.status()
        self._episode_lengths += 1
        if self.max_episode_steps is not None:
            is_truncated = self._episode_lengths >= self.max_episode_steps
            is_truncated &= status.outcome == Outcome.RUNNING
            status = status._replace(
                outcome=np.where(is_truncated, Outcome.TIMEOUT, status.outcome)
            )
        step = Step(
            states=self.states,
            parameters=self._parameters,
            next_states=next_states,
            velocity=readings.velocity,
            bearing=next_states[:, self.encoder.sectors],
            progress=self._goal_distances - status.remaining,
            status=status,
            period=self.period,
            pace=self._speed_scale,
            fleet_info=self.fleet.get_info(),
        )
        self.last_step = step
        self.states = next_states
        self._needs_reset = step.done
        if restart and step.done.any():
            self.restart(np.flatnonzero(step.done).tolist())
        return step

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Run one period, and reset finished robots as ``autoreset_mode`` specifies."""
        parameters = self.space.from_unit(actions)
        reset_mask = self._needs_reset.copy()
        if self.autoreset_mode == AutoresetMode.DISABLED and reset_mask.any():
            raise gymnasium.error.ResetNeeded(
                f"The episodes of robots {np.flatnonzero(reset_mask).tolist()} have ended. "
                "Call reset(options={'reset_mask': terminated | truncated})."
            )
        if self.last_step is not None and reset_mask.all():
            step = self.last_step  # Every robot is only reset, so no period is run.
        else:
            self.begin(parameters)
            step = self.finish(restart=False)
        info = step.info
        if reset_mask.any():
            self.restart(np.flatnonzero(reset_mask).tolist())
            for key, values in self._get_current_info().items():
                info[key][reset_mask] = values[reset_mask]
        info = _add_masks(info, np.ones(self.num_envs, bool)) | {"_parameters": ~reset_mask}
        done = step.done & ~reset_mask
        truncated = step.truncated & ~reset_mask
        if self.autoreset_mode == AutoresetMode.SAME_STEP and done.any():
            self.restart(np.flatnonzero(done).tolist())
            info |= _build_final_info(step, done)
        rewards = np.where(reset_mask, 0.0, step.reward)
        return self.states.copy(), rewards, done & ~truncated, truncated, info

    def render(self) -> Any:
        """Return an image of each simulated robot, or ``None`` without a render mode."""
        if self.render_mode is None or not isinstance(self.fleet, SimulatedFleet):
            return None
        return tuple(draw_top_view(self.fleet.simulator, index) for index in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        """Close the fleet."""
        self.fleet.close()

    def _get_current_info(self) -> dict[str, Any]:
        """Return the ``info`` that follows :meth:`restart`."""
        return build_info(self.fleet.status(), self._reset_velocity, self.fleet.get_info())


def create_vector_env(**arguments: Any) -> JackalVectorEnv:
    """Create the env for ``gymnasium.make_vec``, with Gymnasium's default autoreset mode."""
    arguments.setdefault("autoreset_mode", AutoresetMode.NEXT_STEP)
    return JackalVectorEnv(**arguments)


def _build_final_info(step: Step, done: BoolArray) -> dict[str, Any]:
    """Return the ``final_obs`` and ``final_info`` entries of a same-step reset."""
    final_states = np.full(len(done), None, object)
    for robot_index in np.flatnonzero(done):
        final_states[robot_index] = step.next_states[robot_index].copy()
    return _add_masks({"final_obs": final_states, "final_info": _add_masks(step.info, done)}, done)


def _add_masks(info: dict[str, Any], mask: BoolArray) -> dict[str, Any]:
    """Add Gymnasium's ``_key`` entries, which mark the robots that each ``key`` is valid for."""
    return info | {f"_{key}": mask.copy() for key in info}
