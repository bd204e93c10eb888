"""The safe range of a parameter, by its role. The simulator and real robots share this rule."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from .parameter_spec import ParameterSpec

SPEED_ROLES = ("linear_speed", "angular_speed")
ACCELERATION_ROLES = ("acceleration", "angular_acceleration")
SPEED_FACTOR_ROLE = "speed_factor"
"""The inferred role of a multiplier of a speed, which no limit in m/s applies to."""
LIMITED_ROLES = (*SPEED_ROLES, *ACCELERATION_ROLES, SPEED_FACTOR_ROLE)

_PREFIX = "(max|min|top|lin|linear|ang|angular|rot)?"
_SPEED_WORD = re.compile(
    _PREFIX + r"(vels?|veloc\w*|speeds?|spd|v[xyz]?|vth(eta)?|wz?|omega)(max)?"
)
_ACCELERATION_WORD = re.compile(_PREFIX + r"(acc|dec|accel\w*|decel\w*|jerk|a[xyz])(lim|max)?")
_ANGULAR_WORD = re.compile(r"(max|min)?(v?th(eta)?|rot\w*|ang\w*|yaw\w*|turn\w*|spin|wz?|omega)")
_UNLIMITED_WORDS = {"weight", "cost", "bias", "penalty", "samples", "tolerance", "time", "timeout"}
_FACTOR_WORDS = {"scale", "factor", "ratio", "gain", "multiplier", "percent", "percentage"}


class SpeedLimit(NamedTuple):
    """The limit on one speed role, in m/s or rad/s."""

    top_speed: float
    """The highest forward speed or turn rate that a policy may request."""
    ceiling: float = math.inf
    """The magnitude that no value may exceed, not even the robot's own."""
    is_explicit: bool = False
    """Whether the user chose ``top_speed``. It then applies to both directions of turning."""


def compute_safe_range(spec: ParameterSpec, limit: SpeedLimit | None = None) -> tuple[float, float]:
    """Return the lowest and highest safe value of a parameter whose own value is ``spec.default``.

    Minimum speeds are limited too, because controllers give them priority over the maxima.
    Accelerations may fall by half at most: a controller that cannot brake keeps its speed.

    Args:
        spec: The parameter. A speed whose ``bounds`` span both signs is never raised.
        limit: The limit on its role, if that is a speed; by default, its own value.
    """
    if spec.role not in LIMITED_ROLES:
        return -math.inf, math.inf
    if spec.role in ACCELERATION_ROLES:
        return min(spec.default / 2, spec.default), max(spec.default / 2, spec.default)
    limit = limit or SpeedLimit(0.0)
    own_value = min(max(spec.default, -limit.ceiling), limit.ceiling)
    top_speed = min(limit.top_speed, limit.ceiling)
    if spec.bounds[0] >= 0:
        return min(own_value, 0.0), max(own_value, top_speed)
    if spec.bounds[1] <= 0 and spec.role == "angular_speed" and limit.is_explicit:
        return -top_speed, 0.0
    # A raised speed limit is for driving forward, where the lidar sees.
    return min(own_value, 0.0), max(own_value, 0.0)


def split_words(name: str) -> list[str]:
    """Return the lower-case words of a snake_case, dotted or camelCase name."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())


def infer_role(name: str) -> str:
    """Return the role of a parameter that has no spec: one of the limited roles, or ``weight``."""
    words = split_words(name)
    if _UNLIMITED_WORDS.intersection(words):
        return "weight"
    is_angular = any(map(_ANGULAR_WORD.fullmatch, words))
    is_acceleration = any(map(_ACCELERATION_WORD.fullmatch, words))
    is_speed = any(map(_SPEED_WORD.fullmatch, words)) or (is_angular and "rate" in words)
    if not (is_speed or is_acceleration):
        return "weight"
    if _FACTOR_WORDS.intersection(words):
        return SPEED_FACTOR_ROLE
    return (ACCELERATION_ROLES if is_acceleration else SPEED_ROLES)[is_angular]
