"""The simulated robot. The defaults are a Clearpath Jackal as the BARN benchmark sets it up."""

import math
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from apple.fields import (
    check_instance,
    check_names,
    define_field,
    define_flag,
    define_instance,
    define_integer,
    define_number,
    define_rows,
)
from apple.planners.controller import Controller, check_parameter_specs
from apple.planners.controllers import CONTROLLERS
from apple.planners.controllers.trajectory_planner.settings import PlannerSettings
from apple.planners.costmap.settings import INFLATION_SPECS
from apple.planners.stacks.move_base.settings import RATES, MoveBase
from apple.runtime.checks import FloatArray, InputError, check_choice, check_flag
from apple.runtime.parameter_spec import ParameterSpec
from apple.worlds.world import RobotSize, World, compute_box_corners


@attrs.frozen(kw_only=True)
class Lidar:
    """A planar scanner that faces forward. Beams run from right to left, both ends included."""

    beams: int = define_integer(720, 2, 10_000)
    field_of_view: float = define_number(4.71238, 0.01, 2 * math.pi)
    """Radians."""
    min_range: float = define_number(0.1)
    max_range: float = define_number(30.0, 0.1, 1000.0)
    offset: float = define_number(0.055, -2.0, 2.0)
    """Metres ahead of the robot's centre."""
    height: float = define_number(0.3, 0.0, 20.0)
    """Metres above the floor. Shapes that lie wholly above or below it are not seen."""

    @property
    def angles(self) -> FloatArray:
        """The direction of each beam in the robot's frame, shape ``(beams,)``."""
        return np.linspace(-self.field_of_view / 2, self.field_of_view / 2, self.beams)


@attrs.frozen(kw_only=True)
class Wheels:
    """The limits of the wheel controller, which hold for an ideal robot too."""

    max_speed: float = define_number(2.0, 0.01, 20.0)
    max_turn_rate: float = define_number(4.0, 0.01, 20.0)
    acceleration: float = define_number(20.0, 0.01)
    turn_acceleration: float = define_number(25.0, 0.01)


@attrs.frozen(kw_only=True)
class Imperfections:
    """The errors of the robot's actuation and sensing."""

    delay: float = define_number(0.05, 0.0, 0.5)
    """Seconds before a command reaches the wheels."""
    speed_lag: float = define_number(0.2, 0.0, 2.0)
    """Seconds that the tyres need to change the speed by 1 m/s (the inverse acceleration)."""
    turn_lag: float = define_number(0.16, 0.0, 2.0)
    """Seconds to change the turn rate by 1 rad/s."""
    pivot: float = define_number(0.131, -0.5, 0.5)
    """Metres ahead of its centre about which the robot really turns; for a Jackal, the front axle.

    Odometry misses the sideways slide, and so drifts.
    """
    skid: float = define_number(0.02, 0.0, 0.3)
    """Random slip while turning, which odometry misses too, in metres per square-root radian."""
    costmap_age: float = define_number(0.05, 0.0, 0.5)
    """The most seconds by which the costmaps trail the planner's pose.

    move_base updates them in threads of their own, whose phase each episode draws anew.
    """
    range_noise: float = define_number(0.01, 0.0, 0.5)
    """Standard deviation of each lidar range, metres."""
    localisation_error: float = define_number(0.02, 0.0, 0.5)
    """Standard deviation of the position on a known map, metres along each axis."""
    spread: float = define_number(0.0, 0.0, 1.0)
    """Each episode scales each value above by its own factor, uniform in 1 +- ``spread``."""

    @classmethod
    def none(cls) -> Imperfections:
        """Return the imperfections of an ideal robot."""
        return cls(**dict.fromkeys(attrs.fields_dict(cls), 0.0))


def _check_layers(name: str, value: Any) -> tuple[str, ...]:
    if not check_names(name, value) or len(value) != 2:
        raise InputError(f"{name} must be two names, the local costmap's and the global one's.")
    return tuple(value)


def _check_controller(name: str, value: Any) -> Controller:
    check_instance(name, value, Controller, "PlannerSettings or BatchController")
    check_parameter_specs(value.controller_name, value.get_parameter_specs())
    return value


_WHEELS = tuple((x, y, 0.196, 0.04) for x in (-0.131, 0.131) for y in (-0.1878, 0.1878))


@attrs.frozen(kw_only=True)
class Robot:
    """A robot and the navigation stack that drives it."""

    body: tuple[tuple[float, ...], ...] = define_rows(4, ((0.0, 0.0, 0.42, 0.31), *_WHEELS))
    """The collision geometry, as boxes of ``(x, y, length, width)`` in the robot's frame."""
    outline: tuple[tuple[float, ...], ...] = define_rows(2, ())
    """The corners of a polygon that touches in place of ``body``."""
    height: float = define_number(0.4, 0.0, 20.0)
    """Metres. The robot passes under shapes that begin higher."""
    lidar: Lidar = define_instance(Lidar)
    wheels: Wheels = define_instance(Wheels)
    imperfections: Imperfections = define_instance(Imperfections)
    move_base: MoveBase = define_instance(MoveBase)
    planner: Controller = define_field(_check_controller, attrs.Factory(PlannerSettings))
    """The local controller, a :class:`PlannerSettings` or a :class:`BatchController`. Its values
    hold until a policy sets others, and are the ``default`` policy."""
    inflation_layers: tuple[str, ...] = define_field(_check_layers, ("inflater_layer",) * 2)
    """The layer's name in the local and in the global costmap; empty where there is none."""
    source: str = define_field(lambda name, x: check_instance(name, x, str), "")
    """The name of the files that it was read from."""
    custom: bool | None = define_field(
        lambda name, x: x if x is None else check_flag(name, x), None
    )
    """Whether policies are held to its limits, and presets and rules are fitted to it. By default,
    whether it was read from files."""
    unsimulated_controller: str = define_field(lambda name, x: check_instance(name, x, str), "")
    """The controller that its files select, if that is not simulated."""
    controller: str | None = define_field(
        lambda name, x: x if x is None else check_choice("controller", x, CONTROLLERS), None
    )
    """``"trajectory_planner"`` simulates that in place of ``unsimulated_controller``."""
    caveats: tuple[str, ...] = define_field(check_names, ())
    """What those files ask for that is not simulated, or that move_base would ignore."""

    def __attrs_post_init__(self) -> None:
        if not self.body or min(min(box[2:]) for box in self.body) < 0:
            raise InputError("Robot.body needs at least one box, with no negative size.")
        if 0 < len(self.outline) < 3:
            raise InputError("Robot.outline needs at least 3 corners.")

    @property
    def is_custom(self) -> bool:
        """:attr:`custom`, with its default resolved."""
        return bool(self.source) if self.custom is None else self.custom

    @property
    def is_simulated(self) -> bool:
        """Whether its controller is simulated, or the user has chosen a substitute."""
        is_built_in = type(self.planner) in CONTROLLERS.values()
        return not (self.unsimulated_controller and self.controller is None and is_built_in)

    @property
    def polygons(self) -> FloatArray:
        """What can touch an obstacle, shape ``(parts, corners, 2)``, the main part first."""
        if self.outline:
            return np.array([self.outline])
        return compute_box_corners(np.insert(self.body, 2, 0.0, axis=1))

    @property
    def size(self) -> RobotSize:
        """The clearance that the body and the padded footprint need, for :func:`load_worlds`."""
        corners = np.vstack([self.move_base.padded_footprint, *self.polygons])
        return RobotSize(
            half_width=float(round(abs(corners[:, 1]).max(), 3)),
            radius=round(np.linalg.norm(corners, axis=1).max(), 3),
            height=max(self.height, self.lidar.height),
        )

    def get_parameter_specs(self) -> dict[str, ParameterSpec]:
        """Return all that a policy can set, by name: the controller's parameters and inflation."""
        specs = {spec.name: spec for spec in self.planner.get_parameter_specs()}
        for spec in INFLATION_SPECS:
            specs[spec.name] = specs.get(spec.name, spec)._replace(owner=spec.owner)
        return specs

    def ideal(self) -> Robot:
        """Return this robot without lag, noise or slip."""
        return attrs.evolve(self, imperfections=Imperfections.none())

    def with_rates(self, rates: str) -> Robot:
        """Return this robot replanning at 1 Hz (``"fast"``) or at BARN's 20 Hz (``"barn"``)."""
        plan_rate, update_rate = RATES[check_choice("rates", rates, RATES)]
        stack = attrs.evolve(
            self.move_base, planner_frequency=plan_rate, global_update_frequency=update_rate
        )
        return attrs.evolve(self, move_base=stack)


@attrs.frozen(kw_only=True)
class Rules:
    """When an episode starts and ends. The defaults are the BARN protocol."""

    goal_radius: float = define_number(1.0)
    """Metres from the goal that count as success, unless a wall stands between."""
    believed_arrival: bool = define_flag(False)
    """Whether that is measured as move_base measures it, from the robot's estimated pose."""
    time_limit: float = define_number(100.0, 0.01, 1e6)
    """Seconds. A map with long routes multiplies it by its ``World.time_scale``."""
    clock_distance: float = define_number(0.1)
    """The clock starts once the robot is this many metres from its start."""
    start_noise: float = define_number(0.05, 0.0, 1.0)
    """The start pose varies uniformly by this much in x, y (metres) and heading (radians)."""

    def limit_in(self, worlds: Iterable[World]) -> float:
        """Return the longest time limit, in seconds, in any of these worlds."""
        return self.time_limit * max(world.time_scale for world in worlds)
