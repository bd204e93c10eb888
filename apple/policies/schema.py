"""The schema of ``policy.json``."""

from collections.abc import Mapping
from typing import Any

from apple.files import check_schema
from apple.parameters import ParameterSpace
from apple.robots.stored_controller import CONTROLLER_SCHEMA
from apple.runtime.encoder import StateEncoder

_ENCODER_SCHEMA = {
    **dict.fromkeys(("beams", "field_of_view", "pool", "max_range", "lookahead"), float),
    **dict.fromkeys(("velocity", "parameters"), bool),
}
_SCHEMA = {
    "format": float,
    "kind": str,
    "period": float,
    "parameters": [str],
    "space": {"bounds": dict, "integers": [str]},
    "encoder": _ENCODER_SCHEMA,
    "pace?": float | None,
    "paper_sets?": [(str, dict)],
    "robot?": {"Robot.planner?": CONTROLLER_SCHEMA, "*": object},
    "controller?": str | None,
    "unfinished?": str | None,
}


def describe_interface(
    space: ParameterSpace, encoder: StateEncoder, period: float
) -> dict[str, Any]:
    """Return the entries of ``policy.json`` that define a network's inputs and outputs."""
    return {
        "period": period,
        "parameters": list(space.names),
        "space": {"bounds": space.bounds, "integers": space.integers},
        "encoder": {key: getattr(encoder, key) for key in _ENCODER_SCHEMA},
    }


def deserialize_space(document: Mapping[str, Any]) -> ParameterSpace:
    """Return the parameter space that the contents of ``policy.json`` describe."""
    # The column order is stored as a list, because JSON tools reorder an object's keys.
    bounds = {name: document["space"]["bounds"][name] for name in document["parameters"]}
    space = ParameterSpace(bounds, document["space"]["integers"])
    space.paper_sets.update(document.get("paper_sets", ()))
    return space if document.get("pace") is None else space.with_pace(document["pace"])


def deserialize_encoder(document: Mapping[str, Any]) -> StateEncoder:
    """Return the encoder that the contents of ``policy.json`` describe. Every key is required."""
    return StateEncoder(**{key: document["encoder"][key] for key in _ENCODER_SCHEMA})


def check_document(document: Mapping[str, Any]) -> None:
    """Raise for an unknown key, a missing key or a wrong type in ``policy.json``.

    ``deserialize_robot`` checks the keys directly under ``robot``.
    """
    check_schema("policy.json", document, _SCHEMA)
    names = document["parameters"]
    bounds_schema = dict.fromkeys(names, (float, float))
    check_schema("policy.json", document["space"]["bounds"], bounds_schema, ("space", "bounds"))
    set_schema = {f"{name}?": float for name in names}
    for set_name, values in document.get("paper_sets", ()):
        check_schema("policy.json", values, set_schema, ("paper_sets", set_name))
