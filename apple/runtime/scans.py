"""Validates laser scans as REP 117 defines them, and converts them to the policy's lidar."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .checks import BoolArray, FloatArray

_MAX_DROPOUT_ANGLE = math.radians(10)
"""The widest run of invalid beams that is interpolated. A wider one is a blind sector."""
_MAX_BLIND_FRACTION = 0.25
_MAX_INVALID_FRACTION = 0.5
_COVERAGE_STEP = math.radians(0.25)
_MOUNT_TOLERANCE_METERS = 0.005
_MAX_SURFACE_GAP_METERS = 0.2
"""The distance within which the returns of adjacent beams are joined."""


class ScanQuality(NamedTuple):
    """The defects of a scan within the policy's field of view."""

    is_unusable: bool
    """Whether most beams are invalid."""
    blind_sector_warning: str
    """Why the policy must not exceed the robot's own speeds, or an empty string."""


def assess_scan(scan: Any, mount: FloatArray, field_of_view: float) -> ScanQuality:
    """Return a scan's defects.

    Args:
        scan: A ``sensor_msgs/LaserScan``.
        mount: The 4 x 4 transform from its frame to the robot's.
        field_of_view: The policy's, in radians, centred on the heading.
    """
    is_measured = _find_measured_beams(scan)
    angles = np.angle(_compute_directions(scan, mount))
    is_in_view = abs(angles) <= field_of_view / 2
    invalid_fraction = 1 - is_measured[is_in_view].mean() if is_in_view.any() else 1.0
    if invalid_fraction > _MAX_INVALID_FRACTION:
        return ScanQuality(True, f"{invalid_fraction:.0%} of a scan's beams were invalid.")
    # Each measured beam covers one increment. The array is padded to wrap around at +-pi.
    measured_angles = np.sort(angles[is_measured])
    measured_angles = np.concatenate([measured_angles + x * math.tau for x in (-1, 0, 1)])
    directions = np.arange(-field_of_view / 2, field_of_view / 2, _COVERAGE_STEP)
    indices = np.searchsorted(measured_angles, directions)
    distances = np.minimum(
        measured_angles[indices] - directions, directions - measured_angles[indices - 1]
    )
    is_blind = distances > abs(scan.angle_increment) / 2 + 1e-4
    starts, ends = _find_runs(is_blind)
    widest_angle = np.max(ends - starts, initial=0) * _COVERAGE_STEP
    if widest_angle <= _MAX_DROPOUT_ANGLE and is_blind.mean() <= _MAX_BLIND_FRACTION:
        return ScanQuality(False, "")
    return ScanQuality(
        False,
        f"The lidar is blind in {math.degrees(is_blind.mean() * field_of_view):.0f} of the "
        f"{math.degrees(field_of_view):.0f} degrees that the policy's lidar covered.",
    )


def convert_scan(scan: Any, mount: FloatArray, offset: float) -> tuple[FloatArray, FloatArray]:
    """Return a scan as a forward-facing lidar ``offset`` metres ahead of the centre would see it.

    A dropout takes the shorter range of its two neighbours. A blind sector of invalid beams, and
    a beam of -inf, read as an obstacle at ``range_min``.

    Args:
        scan: A ``sensor_msgs/LaserScan``.
        mount: The 4 x 4 transform from its frame to the robot's.
        offset: The position of the policy's lidar.

    Returns:
        Ranges in metres, infinite in open space, and their ascending angles in radians.
    """
    ranges = np.array(scan.ranges, np.float64)
    is_too_close = np.isneginf(ranges)
    is_invalid = ~_find_measured_beams(scan) & ~is_too_close
    ranges[is_too_close | is_invalid] = scan.range_min
    ranges[ranges >= scan.range_max] = np.inf
    for start, end in zip(*_find_runs(is_invalid)):
        neighbours = [ranges[i] for i in (start - 1, end) if 0 <= i < len(ranges)]
        if neighbours and (end - start) * abs(scan.angle_increment) <= _MAX_DROPOUT_ANGLE:
            ranges[start:end] = min(neighbours)
    ranges[np.isinf(ranges)] = np.nan
    directions = _compute_directions(scan, mount)
    shift = complex(mount[0, 3] - offset, mount[1, 3])
    if abs(shift) > _MOUNT_TOLERANCE_METERS:
        return _resample_points(shift + ranges * directions, abs(scan.angle_increment))
    angles = np.angle(directions)
    order = np.argsort(angles)
    return np.nan_to_num(ranges * abs(directions), nan=np.inf)[order], angles[order]


def _find_measured_beams(scan: Any) -> BoolArray:
    """Return which beams measured a range or open space."""
    ranges = np.array(scan.ranges, np.float64)
    with np.errstate(invalid="ignore"):
        return (ranges > 0) & (ranges >= scan.range_min)


def _compute_directions(scan: Any, mount: FloatArray) -> Any:
    """Return each beam's unit vector, projected onto the robot's plane as a complex number."""
    angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
    return [1, 1j] @ (mount[:2, :2] @ np.array([np.cos(angles), np.sin(angles)]))


def _find_runs(mask: BoolArray) -> tuple[Any, Any]:
    """Return the start indices and exclusive end indices of the runs of true values."""
    edges = np.flatnonzero(np.diff(np.concatenate([[False], mask, [False]])))
    return edges[::2], edges[1::2]


def _resample_points(points: Any, angle_step: float) -> tuple[FloatArray, FloatArray]:
    """Return the nearest of the complex ``points`` (NaN for none) in each direction."""
    # Seen from closer, a surface's returns spread apart, and beams would pass between them.
    spans = np.nan_to_num(np.diff(points), nan=np.inf)
    is_joined = abs(spans) < _MAX_SURFACE_GAP_METERS
    fractions = np.linspace(0, 1, 8, endpoint=False)[1:, None]
    interpolated = points[:-1][is_joined] + spans[is_joined] * fractions
    points = np.concatenate([points[np.isfinite(points)], interpolated.ravel()])
    beam_count = min(round(math.tau / angle_step), 10_000)
    bins = ((np.angle(points) / math.tau + 0.5) * beam_count).astype(int) % beam_count
    ranges = np.full(beam_count, np.inf)
    np.minimum.at(ranges, bins, abs(points))
    return ranges, (np.arange(beam_count) + 0.5) * math.tau / beam_count - math.pi
