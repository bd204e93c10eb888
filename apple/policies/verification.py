"""Checks that a frozen or saved policy computes the same function as its source."""

import contextlib
from collections.abc import Iterator

import numpy as np

from apple.parameters import ParameterSpace
from apple.runtime.checks import FloatArray, InputError
from apple.runtime.encoder import Readings, StateEncoder

PROBE_COUNT = 128
_RANGE_TOLERANCE = 1e-3
"""The fraction of a parameter's range that float32 and float64 arithmetic may differ by."""
_NETWORK_REMEDY = "A saved policy supports only the built-in networks: Linear layers with ReLUs"


class RoundTripError(InputError):
    """Freezing or saving would change the function that a policy computes."""


def create_network_error(source: object, cause: str) -> RoundTripError:
    """Return the error for a network that the runtime cannot represent."""
    return RoundTripError(
        f"{type(source).__name__} cannot be frozen or saved: {cause}. {_NETWORK_REMEDY}. "
        "Use those, or train without a run and evaluate the torch policy."
    )


@contextlib.contextmanager
def translate_conversion_errors(source: object) -> Iterator[None]:
    """Report a failure to convert or run the layers of ``source`` as a `RoundTripError`."""
    try:
        yield
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        if isinstance(error, RoundTripError):
            raise
        raise create_network_error(source, f"its layers do not convert ({error!r})") from error


def sample_states(encoder: StateEncoder, space: ParameterSpace, feature_count: int) -> FloatArray:
    """Return seeded float32 states, shape ``(PROBE_COUNT, feature_count)``."""
    rng = np.random.default_rng(0)
    bounds = encoder.bounds(len(space))
    scale = np.minimum(bounds, np.pi) if len(bounds) == feature_count else 0.5
    # The offsets cover open and cluttered scans, which independent ranges would average out.
    offsets = rng.uniform(-1, 1, (PROBE_COUNT, 1))
    states = offsets + rng.uniform(-1, 1, (PROBE_COUNT, feature_count))
    return (states.clip(-1, 1) * scale).astype(np.float32)


def check_outputs(
    source: object, space: ParameterSpace, expected: FloatArray, actual: FloatArray
) -> None:
    """Raise unless two arrays of parameters agree. Integers in ``actual`` may be unrounded."""
    tolerance = _RANGE_TOLERANCE * (space.high - space.low) + 1e-6
    tolerance += 0.5 * np.isin(space.names, space.integers)
    errors = abs(expected - actual).max(axis=0, initial=0)
    for index in np.flatnonzero(~(errors <= tolerance)):
        cause = f"its copy's {space.names[index]} differs by up to {errors[index]:.3g}"
        raise create_network_error(source, cause)


def check_encoder(encoder: StateEncoder, restored: StateEncoder, parameter_count: int) -> None:
    """Raise unless ``restored`` computes the same states as ``encoder`` from varied readings."""
    rng = np.random.default_rng(0)
    row_count = 16
    half_angle = encoder.field_of_view / 2
    for angles in (np.linspace(-half_angle, half_angle, encoder.beams), np.linspace(-3, 3, 97)):
        max_ranges = np.geomspace(0.05, 2 * encoder.max_range, row_count)[:, None]
        ranges = rng.uniform(0, max_ranges, (row_count, len(angles)))
        ranges[::4, ::5] = np.inf
        ranges[1::4, ::7] = np.nan
        plan = rng.normal(0, 0.1, (row_count, 100, 2)).cumsum(axis=1)
        readings = Readings(ranges, angles, plan, rng.uniform(-2, 2, (row_count, 2)))
        normalized_parameters = (
            rng.uniform(-1, 1, (row_count, parameter_count)) if encoder.parameters else None
        )
        actual = restored.encode(readings, normalized_parameters)
        try:
            expected = encoder.encode(readings, normalized_parameters)
        except ValueError, LookupError:  # An encoder with state may support only one batch size.
            expected = np.empty(0)
        if expected.shape != actual.shape or not np.allclose(expected, actual, atol=1e-6):
            raise RoundTripError(
                f"The encoder {type(encoder).__name__} cannot be saved: it would load as a "
                "StateEncoder, which computes other states. Use StateEncoder, or train without "
                "a run and evaluate the returned policy."
            )
