"""A user's controller as JSON: its class name, constructor arguments and parameter specs."""

import contextlib
import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from apple.files import check_schema
from apple.imports import import_module_from_file
from apple.planners.batch_controller import BatchController
from apple.runtime.checks import InputError
from apple.runtime.parameter_spec import ParameterSpec

_SPEC_SCHEMA = {
    "name": str,
    "role": str,
    "bounds": (float, float),
    "default": float,
    "is_dynamic?": bool,
    "owner?": str,
    "label?": str,
    "ros_aliases?": [str],
    "mirrors?": str,
    "is_speed_limit?": bool,
    "scaling?": str,
}
CONTROLLER_SCHEMA = {
    "name": str,
    "module": str,
    "class": str,
    "arguments": list | None,
    "keywords": dict | None,
    "attributes": dict,
    "parameters": [_SPEC_SCHEMA],
}


class UnavailableController(BatchController):
    """A stored controller that this process cannot build. Its policy loads, but cannot drive it."""

    def __init__(self, description: Mapping[str, Any], reason: str) -> None:
        self.description = description
        self._reason = reason

    @property
    def controller_name(self) -> str:
        """The stored controller's name."""
        return self.description["name"]

    def get_parameter_specs(self) -> tuple[ParameterSpec, ...]:
        """Return the stored specs."""
        specs = (ParameterSpec(**fields) for fields in self.description["parameters"])
        return tuple(
            spec._replace(bounds=(spec.bounds[0], spec.bounds[1]), ros_aliases=(*spec.ros_aliases,))
            for spec in specs
        )

    def compute_velocity_commands(self, *arguments: Any) -> NoReturn:
        """Raise an error that says why the controller is unavailable."""
        raise InputError(
            f"Cannot simulate the controller {self.controller_name}: {self._reason}. From Python, "
            "pass robot=Robot(planner=...); from a command, bind Robot.planner."
        )

    def create_backend(self, *arguments: Any) -> NoReturn:
        """Refuse before any simulation starts."""
        self.compute_velocity_commands()


def serialize_controller(controller: BatchController) -> dict[str, Any]:
    """Return the description that policies store. Arguments that are not JSON are ``None``."""
    if isinstance(controller, UnavailableController):
        return dict(controller.description)
    arguments, keywords = _convert_to_json(_normalize_arguments(controller)) or (None, None)
    specs = [spec._asdict() for spec in controller.get_parameter_specs()]
    return {
        "name": controller.controller_name,
        "module": type(controller).__module__,
        "class": type(controller).__qualname__,
        "arguments": arguments,
        "keywords": keywords,
        # These reveal an argument that was assigned after construction.
        "attributes": {
            name: _convert_to_json(getattr(controller, name))
            for name in inspect.signature(type(controller).__init__).parameters
            if hasattr(controller, name)
        },
        "parameters": _convert_to_json(specs),
    }


def _convert_to_json(value: Any) -> Any:
    """Return ``value`` as it reads back from JSON, or ``None`` if it has no JSON form."""
    with contextlib.suppress(TypeError, ValueError):
        return json.loads(json.dumps(value, default=np.generic.item))
    return None


def _normalize_arguments(controller: BatchController) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the constructor arguments in one form, however the caller spelled them."""
    arguments, keywords = controller._constructor_arguments
    signature = inspect.signature(controller.__init__)  # type: ignore[misc]
    bound_arguments = signature.bind_partial(*arguments, **keywords)
    for name, parameter in signature.parameters.items():
        if parameter.default is None or _convert_to_json(parameter.default) is not None:
            bound_arguments.arguments.setdefault(name, parameter.default)
    return bound_arguments.args, bound_arguments.kwargs


def deserialize_controller(description: Mapping[str, Any]) -> BatchController:
    """Build a stored controller, or an :class:`UnavailableController` if that is impossible.

    A file can make this import only a module on ``PYTHONPATH``, and build only a controller.
    """
    check_schema("Robot.planner", description, CONTROLLER_SCHEMA)
    module_name = description["module"]
    class_name = description["class"]
    with contextlib.suppress(InputError):
        import_module_from_file(module_name)
    matches = [
        subclass
        for subclass in _iterate_subclasses(BatchController)
        if (subclass.__module__, subclass.__qualname__) == (module_name, class_name)
    ]
    # gin registers a subclass under the same name; a notebook may define the class repeatedly.
    matches = [subclass for subclass in matches if subclass.__base__ not in matches]
    if not matches:
        reason = f"no module {module_name} that defines {class_name} is on PYTHONPATH"
    elif description["arguments"] is None:
        reason = "its constructor arguments were not JSON values, so they were not stored"
    else:
        try:
            controller = matches[-1](*description["arguments"], **description["keywords"])
        except TypeError as error:
            reason = f"its constructor rejects the stored arguments ({error})"
        else:
            rebuilt = serialize_controller(controller)
            changed_names = [
                name
                for name, value in description["attributes"].items()
                if repr(rebuilt["attributes"].get(name)) != repr(value)  # repr: NaN equals itself.
            ]
            if rebuilt["parameters"] != description["parameters"]:
                reason = "its parameter specs differ from the stored ones"
            elif changed_names:
                reason = f"its constructor does not restore the stored {', '.join(changed_names)}"
            else:
                return controller
    return UnavailableController(description, reason)


def _iterate_subclasses(base: Any) -> Iterator[Any]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _iterate_subclasses(subclass)
