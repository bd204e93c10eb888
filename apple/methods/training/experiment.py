"""The definition of a training run, as one value that gin configures."""

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from apple.configs.loader import get_preset_bounds
from apple.fields import (
    check_factory,
    check_instance,
    define_choice,
    define_field,
    define_flag,
    define_instance,
    define_integer,
    define_number,
)
from apple.parameters import ParameterSpace
from apple.planners.stacks.move_base.settings import RATES
from apple.robots.limits import check_within_limits
from apple.robots.robot import Robot, Rules
from apple.robots.scaling import create_default_space, fit_space, has_preset_controller
from apple.runtime.checks import InputError, check_choice
from apple.runtime.encoder import StateEncoder
from apple.worlds.splits import SPLITS, load_worlds
from apple.worlds.world import World
lazy from apple.envs.fleet import Fleet, SimulatedFleet
lazy from apple.envs.vector import JackalVectorEnv

if TYPE_CHECKING:  # Class creation evaluates field annotations, so `lazy from` would import torch.
    from apple.methods.learner import Learner

logger = logging.getLogger(__name__)
type FleetFactory = Callable[..., Fleet]  # Evaluated lazily, so this module imports no Numba.


@attrs.frozen(kw_only=True)
class Experiment:
    """A method, its budget, and the robots and worlds that it learns on.

    For a robot that was read from files, a preset's ``space`` goes through
    :func:`~apple.fit_space`, and ``feedback_period`` is rounded to whole control cycles. Under a
    :class:`~apple.BatchController`, the controller's own bounds replace a preset's.
    """

    learner: Callable[..., Learner] | None = define_field(
        lambda name, x: x and check_factory(name, x), None
    )
    """Builds the learner from ``env``, ``seed`` and ``device``."""
    signals: int = define_integer(100_000, 1)
    seed: int = define_integer(0, 0, 2**32)
    robots: int = define_integer(32, 1)
    """The number of robots that drive in parallel."""
    feedback_period: float = define_number(1.0, 0.01)
    """Seconds between decisions, and so between ratings."""
    space: ParameterSpace = define_instance(ParameterSpace)
    encoder: StateEncoder = define_instance(StateEncoder)
    robot: Robot = define_instance(Robot)
    rules: Rules = define_instance(Rules)
    worlds: str | None = define_field(
        lambda name, x: x if x is None else check_instance(name, x, str), None
    )
    """A path for :func:`~apple.load_worlds`; ``None`` is the generated worlds."""
    split: str = define_choice(*SPLITS)
    ideal: bool = define_flag(False)
    """Whether to remove the robot's lag, noise and slip."""
    rates: str | None = define_field(
        lambda name, x: x if x is None else check_choice(name, x, [*RATES, "own"]), None
    )
    """``"fast"`` or ``"barn"`` replaces the robot's planning rates, and ``"own"`` keeps them even
    for :attr:`training_robot`."""
    device: str = define_field(lambda name, x: check_instance(name, x, str), "cpu")
    """The torch device, such as ``"cuda"``. The simulator always runs on the CPU."""
    fit_presets: bool = define_flag(True)
    """Whether a ``space`` with a preset's bounds is refitted to the robot. Binding
    ``ParameterSpace.bounds`` yourself sets it to false."""
    keep_planner_frequency: bool = define_flag(False)
    """Whether training must replan at the robot's own rate. Binding ``MoveBase.planner_frequency``
    yourself sets it to true."""
    fleet: FleetFactory | None = define_field(
        lambda name, x: x if x is None else check_factory(name, x), None
    )
    """Builds a custom :class:`~apple.Fleet` from ``(worlds, count)``. It also receives ``space``,
    ``robot``, ``rules`` and ``threads`` if it has parameters with those names."""

    def __attrs_post_init__(self) -> None:
        if self.keep_planner_frequency and self.rates in RATES:
            raise InputError(
                f"--rates {self.rates} would replace the bound MoveBase.planner_frequency, "
                f"{self.robot.move_base.planner_frequency:g} Hz. Drop one of them."
            )
        if self.fit_presets and self.space.bounds in get_preset_bounds():
            if has_preset_controller(self.robot):
                object.__setattr__(self, "space", fit_space(self.space, self.robot))
            else:
                object.__setattr__(self, "space", create_default_space(self.robot))
        if self.robot.is_custom:
            check_within_limits(self.space, self.robot)
            rate = self.robot.move_base.controller_frequency
            period = max(round(self.feedback_period * rate), 1) / rate
            object.__setattr__(self, "feedback_period", period)

    @property
    def effective_robot(self) -> Robot:
        """The robot, with ``ideal`` and ``rates`` applied."""
        robot = self.robot.ideal() if self.ideal else self.robot
        return robot.with_rates(self.rates) if self.rates in RATES else robot

    @property
    def training_robot(self) -> Robot:
        """:attr:`effective_robot`, but one from files replans at 1 Hz or less by default.

        On a map, planning at 20 Hz would dominate the run time, with little effect on the policy.
        """
        robot = self.effective_robot
        max_frequency = RATES["fast"][0]
        is_rate_requested = self.rates or self.keep_planner_frequency
        if (
            is_rate_requested
            or not robot.is_custom
            or robot.move_base.planner_frequency <= max_frequency
        ):
            return robot
        move_base_settings = attrs.evolve(robot.move_base, planner_frequency=max_frequency)
        return attrs.evolve(robot, move_base=move_base_settings)

    def load_worlds(self) -> list[World]:
        """Return the worlds of the split."""
        return load_worlds(self.worlds, self.split, self.robot.size)

    def make_env(self, worlds: Sequence[World] | None = None, **options: Any) -> JackalVectorEnv:
        """Return the environment. ``options`` go to :class:`~apple.JackalVectorEnv`.

        A ``fleet`` among them replaces :attr:`fleet`.
        """
        worlds = self.load_worlds() if worlds is None else worlds
        training_robot = self.training_robot
        if self.fleet is not None and options.get("fleet") is None:
            options["fleet"] = self._create_fleet(self.fleet, worlds, options.get("threads"))
        env = JackalVectorEnv(
            self.robots,
            worlds,
            space=self.space,
            encoder=self.encoder,
            period=self.feedback_period,
            robot=training_robot,
            rules=self.rules,
            **options,
        )
        if self.fleet is not None and env.robot != training_robot:
            return env  # The custom fleet simulates its own robot.
        if isinstance(env.fleet, SimulatedFleet) and training_robot != self.effective_robot:
            logger.info(
                "Training replans at %g Hz, for speed. --rates own keeps the robot's rate.",
                training_robot.move_base.planner_frequency,
            )
        env.robot = self.robot  # Without `ideal` and `rates`, which each command selects again.
        return env

    def _create_fleet(
        self, factory: FleetFactory, worlds: Sequence[World], threads: int | None
    ) -> Fleet:
        settings = {
            "space": self.space,
            "robot": self.training_robot,
            "rules": self.rules,
            "threads": threads,
        }
        parameter_names = inspect.signature(factory).parameters
        options = {name: value for name, value in settings.items() if name in parameter_names}
        fleet = factory(worlds, self.robots, **options)
        return check_instance("The result of Experiment.fleet", fleet, Fleet)

    def make_learner(self, env: JackalVectorEnv | None = None) -> Learner:
        """Return a new learner, by default on :meth:`make_env`."""
        if self.learner is None:
            raise InputError("The config names no method. Add: Experiment.learner = @AppleLearner")
        return self.learner(env=env or self.make_env(), seed=self.seed, device=self.device)
