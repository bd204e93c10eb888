"""Checks a policy and the user's options against the running navigation stack."""

from __future__ import annotations

import math
from typing import Sequence

from .checks import InputError, format_suggestion
from .client import RosOptions, StackDescription
from .policy_profile import PolicyProfile
from .safety_limits import LIMITED_ROLES
from .server_limits import OPTION_NAMES, ServerLimits

_RADIUS_TOLERANCE = 0.1
"""The relative difference of inscribed radii above which two robots count as different."""


def check_controller(required_name: str | None, stack: StackDescription) -> None:
    """Raise unless the stack runs the required controller, if there is one."""
    if required_name and stack.controller_name != required_name:
        raise InputError(
            f"The policy was tuned for {required_name}, but the robot runs "
            f"{stack.controller_name}, whose weights have another meaning. Set base_local_planner "
            f"to {required_name}, or train on this robot."
        )


def find_foreign_weights(profile: PolicyProfile, stack: StackDescription) -> list[str]:
    """Return the policy's weights that are for another controller, and so must not be set."""
    if profile.controller_name in (None, stack.controller_name):
        return []
    weights = [x for x in profile.specs if x.role == "weight" and x.owner == "controller"]
    return [x.name for x in weights if x.name in profile.bounds]


def check_allow_option(
    options: RosOptions, profile: PolicyProfile, servers: Sequence[ServerLimits]
) -> None:
    """Raise if an entry of ``options.allow`` has no effect. ``servers`` must omit those entries."""
    for name, value in options.allow.items():
        prefix = f"--allow {name}={value:g}"
        matches = [(server, x) for server in servers for x in server.resolve_names(name)]
        if not matches:
            names = [x.name for s in servers for x in s.specs.values() if x.role in LIMITED_ROLES]
            raise InputError(
                f"{prefix}: the robot has no parameter {name}. {format_suggestion(name, names)}"
            )
        server, live_name = matches[0]
        role = server.specs[live_name].role
        low, high = server.get_safe_range(live_name)
        ceiling = server.get_speed_limit(role).ceiling if role in OPTION_NAMES else math.inf
        value = min(max(value, -ceiling), ceiling)
        bounds = [x for key, x in profile.bounds.items() if live_name in server.resolve_names(key)]
        if server.get_option_name(live_name):
            reason = f"{_format_flag(OPTION_NAMES[role])} sets the limit of {name}. Use that"
        elif role not in LIMITED_ROLES:
            reason = f"{name} is neither a speed nor an acceleration. Remove it"
        elif not bounds:
            reason = f"the policy does not set {name}. Remove it"
        elif low <= value <= high:
            reason = f"it does not extend the safe range [{low:g}, {high:g}]. Remove it"
        elif bounds[0][1] <= high if value > high else bounds[0][0] >= low:
            reason = f"the policy stays within [{bounds[0][0]:g}, {bounds[0][1]:g}]. Remove it"
        else:
            continue
        raise InputError(f"{prefix} has no effect: {reason}.")


def find_warnings(
    profile: PolicyProfile,
    stack: StackDescription,
    servers: Sequence[ServerLimits],
    options: RosOptions,
) -> list[str]:
    """Return how the robot differs from the policy's; raise if it has none of its parameters."""
    controller = servers[0]
    missing_names = [x for x in profile.bounds if not any(s.resolve_names(x) for s in servers)]
    if missing_names and len(missing_names) == len(profile.bounds):
        raise InputError(
            f"{controller.server.name} has none of the policy's parameters: "
            f"{', '.join(missing_names)}."
        )
    warnings = []
    radii = (profile.inscribed_radius or 0.0, stack.inscribed_radius or 0.0)
    if all(radii) and not math.isclose(*radii, rel_tol=_RADIUS_TOLERANCE):
        warnings.append(
            f"The policy was made for another robot ({profile.robot_name}), whose footprint has an "
            f"inscribed radius of {radii[0]:.3g} m; this robot's is {radii[1]:.3g} m. Train on "
            "this robot's files with --robot."
        )
    if weights := find_foreign_weights(profile, stack):
        warnings.append(
            f"The policy was trained under {profile.controller_name}, but the robot runs "
            f"{stack.controller_name}. These weights are not set: {', '.join(weights)}."
        )
    if missing_names:
        warnings.append(
            f"{controller.server.name} has no {', '.join(missing_names)}; the rest is tuned."
        )
    for role, option_name in OPTION_NAMES.items():
        if getattr(options, option_name) and all(x.role != role for x in controller.specs.values()):
            warnings.append(
                f"{_format_flag(option_name)} has no effect: {controller.server.name} has no "
                f"{role} parameter."
            )
    return warnings + _find_limit_warnings(profile, servers)


def _find_limit_warnings(profile: PolicyProfile, servers: Sequence[ServerLimits]) -> list[str]:
    warnings = {}
    for name, bounds in profile.bounds.items():
        for server, live_name in ((s, x) for s in servers for x in s.resolve_names(name)):
            low, high = server.get_safe_range(live_name)
            for bound in bounds:
                if not low <= bound <= high:
                    flag = _format_override_flag(server, live_name, bound)
                    warnings[name] = (
                        f"The policy may ask for {name} = {bound:g}, but is held to "
                        f"{min(max(bound, low), high):g}."
                        + (f" If the robot can safely do more, add {flag}." if flag else "")
                    )
    return list(warnings.values())


def _format_override_flag(server: ServerLimits, name: str, value: float) -> str:
    """Return the option that would let a parameter reach ``value``, if there is one."""
    spec = server.specs[name]
    if option_name := server.get_option_name(name):
        is_reachable = (value > 0) == (spec.bounds[1] > 0)
        return f"{_format_flag(option_name)} {abs(value):g}" if is_reachable else ""
    return f"--allow {name}={value:g}" if spec.role in LIMITED_ROLES else ""


def _format_flag(option_name: str) -> str:
    return "--" + option_name.replace("_", "-")
