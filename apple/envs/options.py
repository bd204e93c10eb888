"""Validation of the Gymnasium arguments: ``autoreset_mode`` and the ``options`` of ``reset``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from apple.runtime.checks import BoolArray, InputError, check_choice, check_integer
from apple.worlds.world import World


def parse_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    """Return the mode that a member of ``AutoresetMode``, or its value, stands for."""
    if isinstance(mode, AutoresetMode):
        return mode
    return AutoresetMode(check_choice("autoreset_mode", mode, [x.value for x in AutoresetMode]))


def check_reset_options(options: Any, known_keys: Sequence[str]) -> dict[str, Any]:
    """Return ``options`` as a dict whose keys are all in ``known_keys``."""
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise InputError(f"options must be a dict, as in {{'world': 0}}, not {options!r}.")
    for key in options:
        check_choice("reset option", key, known_keys)
    return dict(options)


def parse_reset_mask(reset_mask: Any, robot_count: int) -> BoolArray:
    """Return which robots to reset, shape ``(robot_count,)``. ``None`` selects all."""
    if reset_mask is None:
        return np.ones(robot_count, bool)
    is_valid = (
        isinstance(reset_mask, np.ndarray)
        and reset_mask.dtype == bool
        and reset_mask.shape == (robot_count,)
        and reset_mask.any()
    )
    if not is_valid:
        raise InputError(
            f"options['reset_mask'] must be a boolean NumPy array of shape ({robot_count},) "
            f"with at least one True, not {reset_mask!r}."
        )
    return reset_mask.copy()


def resolve_world_indices(selection: Any, worlds: Sequence[World], robot_count: int) -> list[int]:
    """Return each robot's world index, given an index or a name, or a list with one per robot."""
    if isinstance(selection, np.ndarray):
        selection = selection.tolist()
    if not isinstance(selection, list | tuple):
        return [_resolve_world_index(selection, worlds)] * robot_count
    if len(selection) != robot_count:
        raise InputError(
            f"options['world'] must have one entry per robot ({robot_count}), not {len(selection)}."
        )
    return [_resolve_world_index(entry, worlds) for entry in selection]


def _resolve_world_index(entry: Any, worlds: Sequence[World]) -> int:
    if isinstance(entry, str):
        names = [world.name for world in worlds]
        return names.index(check_choice("world name", entry, names))
    return check_integer("options['world'], an index into env.worlds,", entry, 0, len(worlds) - 1)
