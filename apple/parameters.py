"""The space of tunable parameters, and libraries of parameter sets."""

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from apple.fields import check_names, define_field
from apple.paper_presets import PAPER_BOUNDS, PAPER_SETS
from apple.runtime.checks import (
    BoolArray,
    FloatArray,
    InputError,
    check_array,
    check_choice,
    check_number,
)


def _check_mapping(name: str, value: Any, example: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InputError(f"{name} must map names to values, as in {example}, not {value!r}.")
    return value


def check_parameter_set(name: str, value: Any) -> dict[str, float]:
    """Return one parameter set as a dict of finite numbers."""
    return {
        key: check_number(key, x) for key, x in _check_mapping(name, value, "{'name': 0.5}").items()
    }


def _check_bounds(name: str, value: Any) -> dict[str, tuple[float, float]]:
    bounds = {}
    for key, pair in _check_mapping(name, value, "{'name': (0.2, 2.0)}").items():
        low, high = check_array(f"The bounds of {key}", pair, (2,)).tolist()
        if low > high:
            raise InputError(f"The bounds of {key} must be (low, high), not ({low:g}, {high:g}).")
        bounds[key] = low, high
    return bounds


@attrs.frozen(slots=False)
class ParameterSpace:
    """The parameters that a policy sets, and their bounds. The default is the APPLE paper's eight.

    Parameter arrays have one column per name, in order, in the planner's own units. Networks and
    Gymnasium actions use *unit* values instead, which map each range linearly to [-1, 1].
    """

    bounds: dict[str, tuple[float, float]] = define_field(_check_bounds, PAPER_BOUNDS)
    integers: tuple[str, ...] = define_field(
        check_names,
        attrs.Factory(
            lambda self: [n for n in self.bounds if n.endswith("_samples")], takes_self=True
        ),
    )
    """The names that take integer values; by default, those that end in ``_samples``."""
    paper_sets: dict[str, dict[str, float]] = attrs.field(
        init=False, factory=dict, eq=False, repr=False
    )
    """The sets that replace the paper's library in a space from :func:`~apple.fit_space`."""
    pace: float | None = attrs.field(init=False, default=None, eq=False, repr=False)
    """In such a space, the speed in m/s that receives the same rating as 1 m/s on a Jackal."""

    def __attrs_post_init__(self) -> None:
        for name in self.integers:
            low, high = self.bounds[check_choice("integer parameter", name, self.bounds)]
            if not (low.is_integer() and high.is_integer()):
                raise InputError(f"{name} is an integer, but its bounds are ({low:g}, {high:g}).")

    def __len__(self) -> int:
        return len(self.bounds)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column."""
        return tuple(self.bounds)

    @functools.cached_property
    def low(self) -> FloatArray:
        """The lower bounds, shape ``(parameters,)``."""
        return np.array([low for low, _ in self.bounds.values()])

    @functools.cached_property
    def high(self) -> FloatArray:
        """The upper bounds, shape ``(parameters,)``."""
        return np.array([high for _, high in self.bounds.values()])

    @functools.cached_property
    def _integer_mask(self) -> BoolArray:
        return np.array([name in self.integers for name in self.bounds], bool)

    def with_pace(self, pace: float) -> ParameterSpace:
        """Return a copy with another :attr:`pace`.

        :meta private:
        """
        space = ParameterSpace(self.bounds, self.integers)
        object.__setattr__(space, "pace", check_number("pace", pace, 0))
        space.paper_sets.update(self.paper_sets)
        return space

    def snap(self, values: FloatArray) -> FloatArray:
        """Return the nearest values that are within bounds, with integer parameters rounded."""
        return np.where(self._integer_mask, np.rint(values), values).clip(self.low, self.high)

    def check(self, values: Any, rows: int | None = None) -> FloatArray:
        """Return parameter sets, shape ``(rows, parameters)``, rounded; raise if out of bounds."""
        values = check_array("Parameters", values, (rows, len(self)))
        # The tolerance allows for float32 rounding error.
        for row, column in np.argwhere(abs(values - values.clip(self.low, self.high)) > 1e-5):
            name = self.names[column]
            check_number(name, values[row, column], *self.bounds[name])
        return self.snap(values)

    def from_unit(self, unit: Any) -> FloatArray:
        """Return the parameter sets for rows of unit values. Those beyond -1 to 1 are clipped."""
        unit = check_array("Actions", unit, (None, len(self)))
        return self.snap(self.low + (unit + 1) / 2 * (self.high - self.low))

    def to_unit(self, values: Any) -> FloatArray:
        """Return the unit values for rows of parameters."""
        values = check_array("Parameters", values, (None, len(self)))
        return (2 * values - self.low - self.high) / np.maximum(self.high - self.low, 1e-12)

    def sample(self, rng: np.random.Generator, count: int = 1) -> FloatArray:
        """Draw parameter sets uniformly, shape ``(count, parameters)``."""
        return self.from_unit(rng.uniform(-1, 1, (count, len(self))))

    def to_array(self, values: Mapping[str, float]) -> FloatArray:
        """Return one named parameter set as a row, shape ``(parameters,)``."""
        for name in values:
            check_choice("parameter", name, self.bounds)
        if missing := [name for name in self.bounds if name not in values]:
            raise InputError(f"The parameter set lacks {', '.join(missing)}. Specify every value.")
        return self.check([[values[name] for name in self.bounds]])[0]

    def to_dict(self, row: FloatArray) -> dict[str, float]:
        """Return one row as named values, with ints for the integers."""
        values = zip(self.bounds, self.check([row])[0].tolist(), strict=True)
        return {name: int(x) if name in self.integers else x for name, x in values}


def _check_sets(name: str, value: Any) -> dict[str, dict[str, float]]:
    sets = _check_mapping(name, value, "{'slow': {'name': 0.2}}")
    if not sets:
        raise InputError(f"{name} needs at least one parameter set.")
    return {
        key: check_parameter_set(f"Parameter set {key!r}", values) for key, values in sets.items()
    }


@attrs.frozen
class ParameterLibrary:
    """Named parameter sets to choose among. The default is the five that the authors released."""

    sets: dict[str, dict[str, float]] = define_field(_check_sets, PAPER_SETS)

    def __len__(self) -> int:
        return len(self.sets)

    def to_array(self, space: ParameterSpace) -> FloatArray:
        """Return the sets as rows in ``space``, shape ``(sets, parameters)``."""
        sets = space.paper_sets if space.paper_sets and self.sets == PAPER_SETS else self.sets
        try:
            return np.array([space.to_array(values) for values in sets.values()])
        except InputError as error:
            raise InputError(f"The library does not fit the parameter space: {error}") from None
