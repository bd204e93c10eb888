"""What every local controller provides. Nothing here imports Numba."""

import abc
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from apple.fields import define_field
from apple.runtime.checks import InputError, check_choice, check_integer, check_number
from apple.runtime.parameter_spec import ROLE_UNITS, ParameterSpec


class ControllerBackend(abc.ABC):
    """A controller's state for the robots of one simulator."""

    @abc.abstractmethod
    def create_buffers(self, local_layout: Any) -> Any:
        """Return one thread's argument of ``compute_velocity_command``, for this local costmap."""

    @abc.abstractmethod
    def reset_robot(self, robot_index: int) -> None:
        """Clear one robot's state for a new episode."""

    def start_goal(self, robot_index: int) -> None:  # noqa: B027
        """Clear the state that belongs to one robot's previous goal."""


class Controller(abc.ABC):
    """A local controller and its configuration: the type of ``Robot.planner``."""

    @property
    def controller_name(self) -> str:
        """The name that policies record, and that messages use."""
        return type(self).__name__

    @property
    def plugin_name(self) -> str:
        """The plugin type that selects it in the real stack."""
        return self.controller_name

    def get_simulated_conditions(self, stack: Any) -> dict[str, Any]:
        """Return the real plugin's other settings that a tuned file must fix."""
        return {}

    def get_distance_unit(self, stack: Any) -> float:
        """Return the metres per unit of distance in the controller's costs."""
        return 1.0

    def describe_settings(self, stack: Any) -> str:
        """Return the main settings, for a robot's summary."""
        return ", ".join(f"{spec.name} {spec.default:g}" for spec in self.get_parameter_specs())

    def get_fixed_ros_parameters(self, stack: Any) -> dict[str, Any]:
        """Return the real plugin's reconfigurable parameters that are simulated as constants."""
        return {}

    @abc.abstractmethod
    def get_parameter_specs(self) -> tuple[ParameterSpec, ...]:
        """Return the tunable parameters. Each ``default`` is this configuration's value."""

    def get_default_bounds(self) -> dict[str, tuple[float, float]]:
        """Return the bounds of the parameter space that applies unless the user gives one."""
        return {spec.name: spec.bounds for spec in self.get_parameter_specs()}

    @abc.abstractmethod
    def create_backend(self, stack: Any, parameters: np.ndarray) -> ControllerBackend:
        """Return the state for one simulator.

        Args:
            stack: The settings of the navigation stack that runs the controller.
            parameters: A record per robot with a field per parameter, updated in place.
        """


def define_parameter(role: str, default: Any, low: float, high: float, **details: Any) -> Any:
    """Return an attrs field for a tunable parameter. ``details`` are fields of its spec."""
    check = _get_check(role)
    spec = ParameterSpec("", role, (low, high), default, **details)
    if spec.mirrors:
        default = attrs.Factory(lambda self: -getattr(self, spec.mirrors), takes_self=True)
    return define_field(lambda name, value: check(name, value, low, high), default, spec=spec)


def define_shared_parameter(spec: ParameterSpec) -> Any:
    """Return an attrs field for a parameter that another component specifies."""
    details = {k: x for k, x in spec._asdict().items() if k in ParameterSpec._field_defaults}
    return define_parameter(spec.role, spec.default, *spec.bounds, **details)


def collect_field_specs(settings: Any) -> tuple[ParameterSpec, ...]:
    """Return the specs of an attrs object's :func:`define_parameter` fields, with its values."""
    return tuple(
        field.metadata["spec"]._replace(name=field.name, default=getattr(settings, field.name))
        for field in attrs.fields(type(settings))
        if "spec" in field.metadata
    )


def add_mirrored_values(
    specs: Mapping[str, ParameterSpec], values: Mapping[str, float]
) -> dict[str, float]:
    """Return ``values`` with each absent parameter that mirrors one of them."""
    mirrored = {name: -values[x.mirrors] for name, x in specs.items() if x.mirrors in values}
    return mirrored | dict(values)


def check_parameter_values(
    specs: Mapping[str, ParameterSpec], values: Mapping[str, Any]
) -> dict[str, Any]:
    """Return values in spec order, counts as ints; raise for an unknown name or a bad value."""
    for name in values:
        check_choice("planner parameter", name, specs)
    return {
        name: _get_check(spec.role)(name, values[name], *spec.bounds)
        for name, spec in specs.items()
        if name in values
    }


def _get_check(role: str) -> Callable[..., float]:
    return check_integer if role == "count" else check_number


def check_parameter_specs(owner_name: str, specs: Any) -> tuple[ParameterSpec, ...]:
    """Return what a controller's ``get_parameter_specs`` returned, or raise if it is invalid."""
    source = f"{owner_name}.get_parameter_specs"
    is_collection = isinstance(specs, Iterable) and not isinstance(specs, ParameterSpec)
    checked_specs = tuple(specs) if is_collection else ()
    if not checked_specs or not all(isinstance(spec, ParameterSpec) for spec in checked_specs):
        raise InputError(f"{source} must return a tuple of ParameterSpec, not {specs!r:.200}.")
    names = [spec.name for spec in checked_specs]
    for spec in checked_specs:
        if not isinstance(spec.name, str) or not spec.name or names.count(spec.name) > 1:
            raise InputError(f"{source}: the name {spec.name!r} must be a unique, non-empty str.")
        try:
            _check_spec(spec, names)
        except InputError as error:
            raise InputError(f"{source}, parameter {spec.name}: {error}") from None
    return checked_specs


def _check_spec(spec: ParameterSpec, names: list[str]) -> None:
    check_choice("role", spec.role, ROLE_UNITS)
    check = _get_check(spec.role)
    if not isinstance(spec.bounds, tuple | list) or len(spec.bounds) != 2:
        raise InputError(f"bounds must be (low, high), not {spec.bounds!r}.")
    low = check("bounds[0]", spec.bounds[0], -np.inf)
    high = check("bounds[1]", spec.bounds[1], low)
    check("default", spec.default, low, high)
    if spec.mirrors:
        check_choice("mirrored parameter", spec.mirrors, names)
