"""A lidar's beams in SIMD blocks, and which blocks can intersect a circle."""

import math
from typing import Any, NamedTuple

import numpy as np

from apple.kernels.geometry import floor_to_int
from apple.kernels.jit import Array, Record, as_unsigned_index, inline_kernel
from apple.kernels.memory import allocate_aligned, create_record, create_record_type, round_up
from apple.kernels.simd import absolute, floor, pack_mask, sqrt, store, where

BEAM_LANES = 16
X, Y, RADIUS, FIRST_BLOCK, LAST_BLOCK, MIN_DISTANCE, HALF_X, HALF_Y = range(
    0, 8 * BEAM_LANES, BEAM_LANES
)
"""Row offsets into a ``targets`` buffer, which describes one shape per lane in the sensor frame."""

_LIDAR_CONFIG = create_record_type("field_of_view min_range max_range offset beam_step", "beams")
_MAX_BEARING_ERROR = 0.002


class LidarGeometry(NamedTuple):
    """A lidar as kernels see it."""

    config: Record
    directions: Array
    """Cosine and sine of each beam in the robot frame, shape ``(2, padded_beam_count)``."""

    @classmethod
    def build(cls, lidar: Any) -> LidarGeometry:
        """Lay out a :class:`~apple.Lidar`."""
        beam_step = lidar.field_of_view / (lidar.beams - 1)
        # Padding beams have NaN directions, so they never return.
        directions = allocate_aligned((2, round_up(lidar.beams, BEAM_LANES)), np.float32, math.nan)
        directions[:, : lidar.beams] = np.cos(lidar.angles), np.sin(lidar.angles)
        return cls(create_record(_LIDAR_CONFIG, lidar, beam_step=beam_step), directions)


def allocate_targets() -> Array:
    """Return a ``targets`` buffer."""
    return allocate_aligned((8, BEAM_LANES), np.float32)


@inline_kernel
def get_target_value(targets: Array, row_offset: int, lane: int) -> float:
    """Return one lane of the row of ``targets`` that starts at ``row_offset``."""
    return targets[as_unsigned_index(row_offset // BEAM_LANES), as_unsigned_index(lane)]


@inline_kernel
def _approximate_bearings(x: Any, y: Any) -> Any:
    """Return atan2(y, x) in each lane, to within ``_MAX_BEARING_ERROR``."""
    abs_x, abs_y = absolute(x), absolute(y)
    ratio = min(abs_y, abs_x) / max(max(abs_y, abs_x), 1e-20)
    angle = ratio * (math.pi / 4) - ratio * (ratio - 1.0) * (ratio * 0.0663 + 0.2447)
    angle = where(abs_y > abs_x, math.pi / 2 - angle, angle)
    angle = where(x < 0.0, math.pi - angle, angle)
    return where(y < 0.0, 0.0 - angle, angle)


@inline_kernel
def find_beam_blocks(x: Any, y: Any, radius: Any, config: Record, targets: Array) -> int:
    """Find the beam blocks that may intersect each lane's circle, given in the sensor frame.

    Writes the ``FIRST_BLOCK`` and ``LAST_BLOCK`` rows of ``targets``, and returns a bit mask of
    the lanes that have any block.
    """
    max_angle = config.field_of_view / 2
    half_angle = (
        sqrt(radius * radius / max(x * x + y * y - radius * radius, 1e-12)) + _MAX_BEARING_ERROR
    )
    bearing = _approximate_bearings(x, y)
    # A circle that contains the sensor, or spans the angle wrap behind it, may meet any beam.
    spans_all = (half_angle > 1.5) | (absolute(bearing) + half_angle > 2 * math.pi - max_angle)
    blocks_per_radian = 1 / (config.beam_step * BEAM_LANES)
    right = where(spans_all, 0.0, max(bearing - half_angle + max_angle, 0.0))
    left = where(spans_all, 2 * max_angle, min(bearing + half_angle + max_angle, 2 * max_angle))
    last_block = min(floor(left * blocks_per_radian + 1e-3), (config.beams - 1) // BEAM_LANES)
    store(targets, FIRST_BLOCK, floor(right * blocks_per_radian))
    store(targets, LAST_BLOCK, last_block)
    return pack_mask(right <= left)


@inline_kernel
def get_block_starts(targets: Array, lane: int) -> range:
    """Return the first beam index of each block that :func:`find_beam_blocks` found for a lane."""
    first_block = floor_to_int(get_target_value(targets, FIRST_BLOCK, lane))
    last_block = floor_to_int(get_target_value(targets, LAST_BLOCK, lane))
    return range(first_block * BEAM_LANES, last_block * BEAM_LANES + 1, BEAM_LANES)
