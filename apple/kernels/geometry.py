"""Branch-free scalar geometry, faster than the math library's."""

import math

import numpy as np

from apple.kernels.jit import Record, inline_kernel
from apple.kernels.memory import create_record_type
from apple.kernels.simd import floor, where

POSE = create_record_type("x y yaw v w")
"""A planar pose in metres and radians, with its speed (m/s) and turn rate (rad/s)."""

_SINE_COEFFICIENTS = tuple((-1.0) ** k / math.factorial(2 * k + 1) for k in range(7, -1, -1))
_COSINE_COEFFICIENTS = tuple((-1.0) ** k / math.factorial(2 * k) for k in range(8, -1, -1))


@inline_kernel
def sincos(angle: float) -> tuple[float, float]:
    """Return the sine and cosine, to about 1e-15 within a few revolutions. Accepts vectors too."""
    quarters = floor(angle * (2 / math.pi) + 0.5)
    x = angle - quarters * (math.pi / 2)
    x2 = x * x
    x4 = x2 * x2
    # Taylor series, split into two independent halves for instruction-level parallelism.
    a, b, c, d, e, f, g, h = _SINE_COEFFICIENTS
    sine = x * ((((a * x4 + c) * x4 + e) * x4 + g) * x2 + (((b * x4 + d) * x4 + f) * x4 + h))
    a, b, c, d, e, f, g, h, i = _COSINE_COEFFICIENTS
    cosine = (((b * x4 + d) * x4 + f) * x4 + h) * x2 + ((((a * x4 + c) * x4 + e) * x4 + g) * x4 + i)
    quadrant = quarters - 4.0 * floor(quarters * 0.25)
    is_odd = (quadrant == 1.0) | (quadrant == 3.0)
    sine, cosine = where(is_odd, cosine, sine), where(is_odd, 0.0 - sine, cosine)
    return where(quadrant < 2.0, sine, 0.0 - sine), where(quadrant < 2.0, cosine, 0.0 - cosine)


@inline_kernel
def wrap_angle(angle: float) -> float:
    """Return the equivalent angle in [-pi, pi]."""
    return angle - 2 * math.pi * np.rint(angle / (2 * math.pi))


@inline_kernel
def compute_norm(x: float, y: float) -> float:
    """Return the Euclidean norm of ``(x, y)``."""
    return math.sqrt(x * x + y * y)


@inline_kernel
def compute_distance(pose: Record, x: float, y: float) -> float:
    """Return the distance from a pose to a point in the same frame."""
    return compute_norm(pose.x - x, pose.y - y)


@inline_kernel
def floor_to_int(x: float) -> int:
    """Return the largest integer not above ``x``."""
    return int(np.floor(x))


@inline_kernel
def clip(value: float, lower_bound: float, upper_bound: float) -> float:
    """Return ``value`` limited to ``[lower_bound, upper_bound]``."""
    return min(max(value, lower_bound), upper_bound)


@inline_kernel
def step_toward(value: float, target: float, max_step: float) -> float:
    """Return ``value`` moved toward ``target`` by at most ``max_step``."""
    return clip(target, value - max_step, value + max_step)
