"""Scaling what was chosen for the Jackal to a robot of another size, speed or controller."""

import math

import numpy as np
lazy from scipy.stats import qmc

from apple.paper_presets import FITTED_EXTRA_BOUNDS, PAPER_BOUNDS, PAPER_SETS
from apple.parameters import ParameterSpace
from apple.planners.costmap.settings import INFLATION_RADIUS, MAX_INFLATION_CELLS
from apple.robots.limits import get_safe_ranges, get_speed_limit, get_turn_rate_limit
from apple.robots.robot import Robot, Rules
from apple.runtime.checks import FloatArray, check_choice
from apple.runtime.parameter_spec import ParameterSpec
from apple.worlds.world import World

_JACKAL = Robot()
_JACKAL_SPECS = _JACKAL.get_parameter_specs()
_JACKAL_LIMIT_NAMES = {x.role: x.name for x in _JACKAL_SPECS.values() if x.is_speed_limit}
_MIN_LIMIT_FRACTIONS = {"linear_speed": 2 / 3, "angular_speed": 0.85}
"""The fraction of a slow robot's limit at which the range of a speed limit begins."""
_CRUISE_FRACTION = 5 / 6
"""The fraction of its top speed at which a slow robot is rated as a Jackal at mid-range."""
_SCALING_BY_ROLE = {
    "linear_speed": "speed",
    "angular_speed": "turn_rate",
    "acceleration": "own_value",
    "angular_acceleration": "own_value",
    "length": "size",
    "duration": "horizon",
}


def compute_speed_scale(robot: Robot) -> float:
    """Return a robot's top speed over the Jackal's 2 m/s."""
    return get_speed_limit(robot) / _JACKAL.wheels.max_speed if robot.is_custom else 1.0


def compute_time_scale(robot: Robot) -> float:
    """Return a robot's travel time over that of the Jackal's own settings; at least 1."""
    jackal_speed = _JACKAL_SPECS[_JACKAL_LIMIT_NAMES["linear_speed"]].default
    return max(jackal_speed / (compute_speed_scale(robot) * _JACKAL.wheels.max_speed), 1.0)


def fit_rules(robot: Robot | None = None) -> Rules:
    """Return BARN's rules, with more time for a slow robot, and goals as move_base judges them."""
    rules = Rules()
    if robot is None or not robot.is_custom:
        return rules
    # With a larger radius, parameters that orbit the goal indefinitely would count as arriving.
    return Rules(
        goal_radius=robot.move_base.xy_goal_tolerance,
        believed_arrival=True,
        time_limit=round(rules.time_limit * compute_time_scale(robot), -1),
    )


def compute_score(world: World, time: float, robot: Robot, rules: Rules) -> float:
    """Return BARN's score for a success. Its maximum needs 1 m/s, or a slower robot's top speed."""
    speed = compute_speed_scale(robot) * _JACKAL.wheels.max_speed
    if speed >= 1:
        return world.score(time)
    # The clock omits both ends of the path. Without them the score would saturate too early to
    # distinguish good parameters from better ones.
    return world.score(time * speed + rules.clock_distance + rules.goal_radius)


def get_default_values(robot: Robot, space: ParameterSpace) -> FloatArray:
    """Return the robot's own values of the parameters, or the nearest within their bounds."""
    return space.snap(np.array([spec.default for spec in _get_specs(space, robot)], float))


def has_preset_controller(robot: Robot) -> bool:
    """Return whether a robot runs the controller whose parameters the presets name."""
    return type(robot.planner) is type(_JACKAL.planner)


def create_default_space(robot: Robot) -> ParameterSpace:
    """Return the paper's space fitted to a robot or, for another controller, that one's own."""
    if has_preset_controller(robot):
        return fit_space(ParameterSpace(), robot)
    specs = robot.get_parameter_specs()
    bounds = robot.planner.get_default_bounds()
    integers = tuple(name for name in bounds if specs[name].role == "count")
    space = fit_space(ParameterSpace(bounds, integers), robot)
    speeds = [space.bounds[name][1] for name in bounds if specs[name].role == "linear_speed"]
    if max(speeds, default=0) > 0:
        space = space.with_pace(_compute_min_pace(PAPER_BOUNDS, max(speeds)))
    # The library: the controller's defaults, and evenly spread sets in place of the paper's others.
    points = qmc.Halton(len(space), scramble=False).random(len(PAPER_SETS))[1:]
    rows = {f"set {i}": row for i, row in enumerate(space.from_unit(2 * points - 1), 1)}
    rows = {"default": get_default_values(robot, space), **rows}
    space.paper_sets.update({name: space.to_dict(row) for name, row in rows.items()})
    return space


def fit_space(space: ParameterSpace, robot: Robot | None) -> ParameterSpace:
    """Return bounds that were chosen for the Jackal, refitted to another robot.

    Each range is scaled by its spec's role, and clipped to the robot's limits. One that contains
    the Jackal's own value is widened to contain this robot's. The trajectory duration is added if
    it is missing. Each set of the paper's library keeps its relative position in the bounds, and
    ``default`` is the robot's. Under another controller, ranges are only clipped.
    """
    if robot is None or not robot.is_custom:
        return space
    _get_specs(space, robot)
    valid_ranges = _get_valid_ranges(robot)
    if not has_preset_controller(robot):
        clipped = {
            name: np.clip(x, *valid_ranges[name]).tolist() for name, x in space.bounds.items()
        }
        return ParameterSpace(clipped, space.integers)
    specs = robot.get_parameter_specs()
    factors = _compute_factors(space, robot)
    bounds = {}
    for name, jackal_range in (space.bounds | FITTED_EXTRA_BOUNDS | space.bounds).items():
        spec = specs[name]
        if spec.owner == "inflation" and not any(robot.inflation_layers):
            continue
        values = _scale_range(spec, jackal_range, factors, robot)
        if jackal_range[0] <= _JACKAL_SPECS[name].default <= jackal_range[1]:
            values.append(spec.default)
        bounds[name] = np.clip((min(values), max(values)), *valid_ranges[name]).tolist()
    min_pace = _compute_min_pace(PAPER_BOUNDS | space.bounds, get_speed_limit(robot))
    fitted = ParameterSpace(bounds, tuple(name for name in space.integers if name in bounds))
    fitted = fitted.with_pace(max(factors["speed"], min_pace))
    if {*space.names} <= {*PAPER_BOUNDS}:
        fitted.paper_sets.update(_fit_paper_sets(fitted, robot))
    return fitted


def _get_specs(space: ParameterSpace, robot: Robot) -> list[ParameterSpec]:
    specs = robot.get_parameter_specs()
    return [specs[check_choice("planner parameter", name, specs)] for name in space.names]


def _fit_paper_sets(space: ParameterSpace, robot: Robot) -> dict[str, dict[str, float]]:
    paper = ParameterSpace()
    sets = {}
    for label, values in PAPER_SETS.items():
        normalized = dict(zip(paper.names, paper.to_unit([paper.to_array(values)])[0], strict=True))
        row = space.from_unit([[normalized.get(name, 0.0) for name in space.names]])[0]
        sets[label] = space.to_dict(get_default_values(robot, space) if label == "default" else row)
    return sets


def _scale_range(
    spec: ParameterSpec, jackal_range: tuple[float, float], factors: dict[str, float], robot: Robot
) -> list[float]:
    if spec.is_speed_limit:
        return _fit_limit_range(spec.role, jackal_range, get_safe_ranges(robot)[spec.name][1])
    scaling = spec.scaling or _SCALING_BY_ROLE.get(spec.role, "")
    factor = factors.get(scaling, 1.0)
    if scaling == "own_value":
        factor = abs(spec.default / _JACKAL_SPECS[spec.name].default)
    return [float(f"{bound * factor:.3g}") for bound in jackal_range]


def _fit_limit_range(role: str, jackal_range: tuple[float, float], limit: float) -> list[float]:
    """Return the range of a speed limit. What is slow for a Jackal is slow enough for any robot."""
    return [min(jackal_range[0], round(limit * _MIN_LIMIT_FRACTIONS[role], 3)), limit]


def _compute_min_pace(jackal_bounds: dict[str, tuple[float, float]], speed_limit: float) -> float:
    """Return a pace at which half of a slow robot's top speed does not earn the best rating."""
    mid_range = sum(jackal_bounds[_JACKAL_LIMIT_NAMES["linear_speed"]]) / 2
    return min(_CRUISE_FRACTION * speed_limit / (mid_range or 1), 1.0)


def _compute_factors(space: ParameterSpace, robot: Robot) -> dict[str, float]:
    """Return the multiplier for each value of ``ParameterSpec.scaling``."""
    jackal_bounds = PAPER_BOUNDS | space.bounds
    speeds = jackal_bounds[_JACKAL_LIMIT_NAMES["linear_speed"]]
    max_turn_rate = jackal_bounds[_JACKAL_LIMIT_NAMES["angular_speed"]][1]
    fitted_speeds = _fit_limit_range("linear_speed", speeds, get_speed_limit(robot))
    turn_rate = get_turn_rate_limit(robot) / (max_turn_rate or 1)
    # Costmap cells do not shrink with the robot, so neither may its margins.
    size = max(_compute_footprint_radius(robot) / _compute_footprint_radius(_JACKAL), 1.0)
    # The geometric mean of keeping a trajectory's length, and keeping its turn angle.
    horizon = math.sqrt(size / compute_speed_scale(robot))
    length = compute_speed_scale(robot) * horizon
    return {
        "speed": sum(fitted_speeds) / (sum(speeds) or 1),
        "turn_rate": turn_rate,
        "size": size,
        "inverse_size": 1 / size,
        "horizon": horizon,
        # These keep a trajectory's step count, and its angle per step. A turn has its rate over the
        # granularity in steps, and with only one step it is not checked at all.
        "rollout_length": length,
        "rollout_angle": min(turn_rate, 1 / horizon),
        # This weighs a cell's cost against the distance that a trajectory gains.
        "obstacle_weight": length / robot.planner.get_distance_unit(robot.move_base),
    }


def _get_valid_ranges(robot: Robot) -> dict[str, tuple[float, float]]:
    """Return the values that the stack accepts and that are safe for this robot."""
    stack = robot.move_base
    specs = robot.get_parameter_specs()
    inflation = specs[INFLATION_RADIUS.name]
    max_radius = MAX_INFLATION_CELLS * min(stack.local_resolution, stack.global_resolution)
    # Below the inscribed radius, the global planner routes through gaps narrower than the robot.
    min_radius = min(round(stack.inscribed_radius, 3), max(inflation.default, 0.01))
    ranges = {name: spec.bounds for name, spec in specs.items()}
    ranges[inflation.name] = min_radius, min(inflation.bounds[1], max_radius)
    return ranges | get_safe_ranges(robot)


def _compute_footprint_radius(robot: Robot) -> float:
    return float(np.linalg.norm(robot.move_base.padded_footprint, axis=1).max())
