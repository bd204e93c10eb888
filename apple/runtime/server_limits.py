"""Maps a policy's parameters onto one live server, and computes the values that it may receive."""

from __future__ import annotations

import math
from typing import Mapping, Sequence

from .client import RosOptions, ServerDescription
from .parameter_spec import ParameterSpec
from .safety_limits import (
    LIMITED_ROLES,
    SPEED_ROLES,
    SpeedLimit,
    compute_safe_range,
    infer_role,
    split_words,
)

OPTION_NAMES = {"linear_speed": "max_speed", "angular_speed": "max_turn_rate"}
"""The field of :class:`RosOptions` that limits each speed role."""
_MIN_INFLATION_RADIUS = 0.01
"""Metres. A radius of zero makes move_base hang."""
_COST_SCALING_TOLERANCE = 0.01
"""A smaller relative change of the inflation's decay moves no cell's cost by a whole unit."""


class ServerLimits:
    """The limits on one server's parameters.

    Args:
        server: The server.
        specs: The parameters of the policy's robot. Others get a role from their name.
        originals: The robot's own values, by the server's names.
        operator_values: The values that an operator last set while the policy was connected.
        options: The user's limits.
        inscribed_radius: The live robot's, in metres, if known.
    """

    def __init__(
        self,
        server: ServerDescription,
        specs: Sequence[ParameterSpec],
        originals: Mapping[str, float],
        operator_values: Mapping[str, float],
        options: RosOptions,
        inscribed_radius: float | None = None,
    ) -> None:
        self.server = server
        self._operator_values = operator_values
        self._options = options
        self._inscribed_radius = inscribed_radius
        self._known_specs = {x: spec for spec in specs for x in (spec.name, *spec.ros_aliases)}
        self.specs = {name: self._create_spec(name, originals[name]) for name in server.bounds}
        """A spec for each of the server's parameters, whose ``default`` is the robot's value."""

    def resolve_names(self, name: str) -> list[str]:
        """Return the server's names for one of the policy's parameters; none, if it lacks it."""
        spec = self._known_specs.get(name)
        names = (name,) if spec is None else (spec.name, *spec.ros_aliases)
        return [x for x in names if x in self.specs and not self._is_homonym(x)]

    def get_speed_limit(self, role: str, may_exceed_own: bool = True) -> SpeedLimit:
        """Return the limit on a speed role: the lowest of the option and the operator's values."""
        specs = [x for x in self.specs.values() if x.role == role]
        limit_specs = [x for x in specs if x.is_speed_limit]
        maxima = limit_specs or [x for x in specs if "max" in split_words(x.name)]
        own_limit = min((x.default for x in maxima if x.default > 0), default=0.0)
        option = getattr(self._options, OPTION_NAMES[role])
        ceilings = [option or math.inf]
        for spec in limit_specs:
            value = abs(self._operator_values.get(spec.name, math.inf))
            if value or spec.name in self._known_specs:  # Zero disables TEB's overall limit.
                ceilings.append(value)
        is_explicit = may_exceed_own and option is not None
        top_speed = min(option if is_explicit else own_limit, *ceilings)
        return SpeedLimit(top_speed, min(ceilings), is_explicit)

    def get_safe_range(self, name: str, may_exceed_own: bool = True) -> tuple[float, float]:
        """Return a parameter's range. Without ``may_exceed_own``, options only narrow it."""
        spec = self.specs[name]
        operator_value = self._operator_values.get(name)
        if spec.role not in LIMITED_ROLES:
            if operator_value is not None:
                return operator_value, operator_value
            return min(self._get_lower_bound(spec), spec.default), math.inf
        limit = None
        if spec.role in SPEED_ROLES:
            limit = self.get_speed_limit(spec.role, may_exceed_own)
        low, high = compute_safe_range(spec, limit)
        if may_exceed_own and not self.get_option_name(name):
            for key, value in self._options.allow.items():
                if name in self.resolve_names(key):
                    low = min(low, value)
                    high = max(high, value)
        ceiling = math.inf if limit is None else limit.ceiling
        if operator_value is not None:
            ceiling = min(ceiling, abs(operator_value))
        return _clip(low, -ceiling, ceiling), _clip(high, -ceiling, ceiling)

    def get_option_name(self, name: str) -> str | None:
        """Return the speed option that raises a parameter's limit, if there is one."""
        spec = self.specs[name]
        is_one_sided = spec.bounds[0] >= 0 or (spec.bounds[1] <= 0 and spec.role == "angular_speed")
        return OPTION_NAMES.get(spec.role) if is_one_sided else None

    def compute_values(
        self, requested_values: Mapping[str, float], may_exceed_own: bool = True
    ) -> dict[str, float]:
        """Return all of the server's values: the requested and the robot's own, within limits."""
        chosen_values = {
            x: value for name, value in requested_values.items() for x in self.resolve_names(name)
        }
        chosen_values = {**self._compute_coupled_parameters(chosen_values), **chosen_values}
        values = {}
        for name, bounds in self.server.bounds.items():
            value = self.specs[name].default
            if name in chosen_values:
                value = _clip(chosen_values[name], *bounds)
            low, high = self.get_safe_range(name, may_exceed_own)
            value = _clip(value, low, high)
            if isinstance(bounds[0], int):
                value = round(value)
                value += (value < low) - (value > high)
            values[name] = value
        return values

    def is_equivalent(self, name: str, value: float, current_value: float) -> bool:
        """Return whether a new inflation value would leave the costmap as it is."""
        spec = self.specs[name]
        low, high = self.get_safe_range(name)
        if spec.owner != "inflation" or not low <= current_value <= high:
            return False
        if spec.role != "length":
            return math.isclose(value, current_value, rel_tol=_COST_SCALING_TOLERANCE)
        resolution = self.server.resolution
        if resolution is None:
            return False
        return math.ceil(value / resolution) == math.ceil(current_value / resolution)

    def _is_homonym(self, name: str) -> bool:
        """Return whether a negative parameter's name denotes a positive one on this server."""
        spec = self._known_specs.get(name)
        return spec is not None and spec.bounds[1] <= 0 <= self.server.bounds[name][0]

    def _create_spec(self, name: str, own_value: float) -> ParameterSpec:
        if name in self._known_specs and not self._is_homonym(name):
            return self._known_specs[name]._replace(name=name, default=own_value)
        role = infer_role(name)
        words = split_words(name)
        # A limit on the norm of the translational velocity also limits the forward speed.
        is_norm = role == "linear_speed" and "trans" in words and "max" in words
        bounds = (0.0 if is_norm else -math.inf, math.inf)
        return ParameterSpec(name, role, bounds, own_value, is_speed_limit=is_norm)

    def _get_lower_bound(self, spec: ParameterSpec) -> float:
        if spec.owner == "inflation" and spec.role == "length":
            return max(self._inscribed_radius or 0.0, _MIN_INFLATION_RADIUS)
        # A positive bound excludes values that divide by zero, which the real server accepts.
        return spec.bounds[0] if spec.bounds[0] > 0 else -math.inf

    def _compute_coupled_parameters(self, chosen_values: Mapping[str, float]) -> dict[str, float]:
        coupled_values = {}
        for name, spec in self.specs.items():
            for source_name, value in chosen_values.items():
                source = self.specs[source_name]
                if spec.mirrors and source_name in self.resolve_names(spec.mirrors):
                    if spec.default < 0:
                        coupled_values[name] = -value
                elif (
                    spec.is_speed_limit
                    and source.is_speed_limit
                    and spec.role == source.role
                    and name not in self._known_specs
                    and spec.default > 0
                ):
                    coupled_values[name] = max(spec.default, value)
        return coupled_values


def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
