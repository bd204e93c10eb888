import math
from types import SimpleNamespace

import numpy as np
import pytest

import apple
from apple.runtime.scans import convert_scan
from apple.runtime.transforms import compute_pose_matrix

ENCODER = apple.StateEncoder()


def compute_room_ranges(x, y, angles):
    """Ranges from a point to the walls x = -2, x = 3, y = -1 and y = 1.5."""
    with np.errstate(divide="ignore"):
        walls = [(wall - x) / np.cos(angles) for wall in (-2, 3)]
        walls += [(wall - y) / np.sin(angles) for wall in (-1, 1.5)]
    return np.where(np.array(walls) > 0, walls, np.inf).min(axis=0)


def encode_scan(ranges, angle_min, step, x=0.055, y=0.0, yaw=0.0):
    scan = SimpleNamespace(
        ranges=ranges, angle_min=angle_min, angle_increment=step, range_min=0.1, range_max=12.0
    )
    rotation = SimpleNamespace(x=0, y=0, z=math.sin(yaw / 2), w=math.cos(yaw / 2))
    ranges, angles = convert_scan(
        scan, compute_pose_matrix(SimpleNamespace(x=x, y=y, z=0.3), rotation), 0.055
    )
    readings = apple.Readings(ranges[None], angles, np.zeros((1, 1, 2)), np.zeros((1, 2)))
    return (ENCODER.encode(readings)[0, :720] + 0.5) * ENCODER.max_range


@pytest.mark.parametrize(
    ("beams", "angle_min", "sweep", "mount"),
    [
        (360, 0, 2 * math.pi, (0.055, 0, 0)),
        (1081, -2.36, 4.725, (0.055, 0, 0)),
        (720, math.pi, -2 * math.pi, (0.055, 0, 0)),
        (720, -math.pi, 2 * math.pi, (0.055, 0, math.pi)),
        (720, -math.pi, 2 * math.pi, (-0.3, 0.5, 1.0)),
        (1440, -math.pi, 2 * math.pi, (0.4, -0.2, math.pi)),
    ],
)
def test_any_lidar_is_converted_to_the_policys(beams, angle_min, sweep, mount):
    angles = angle_min + np.arange(beams) * sweep / beams
    ranges_seen = encode_scan(
        compute_room_ranges(*mount[:2], angles + mount[2]), angle_min, sweep / beams, *mount
    )
    np.testing.assert_allclose(
        ranges_seen, compute_room_ranges(0.055, 0, apple.Lidar().angles), rtol=0.04
    )


@pytest.mark.parametrize("invalid_range", [math.nan, 0.0, 0.05, -1.0, -math.inf])
def test_invalid_sector_is_an_obstacle_and_positive_infinity_is_open(invalid_range):
    ranges = np.repeat([1.0, invalid_range, math.inf], 60)
    ranges_seen = encode_scan(ranges, -math.pi / 2, math.pi / 180)
    indices = np.searchsorted(apple.Lidar().angles, np.radians([-60, 0, 60]))
    np.testing.assert_allclose(ranges_seen[indices], [1, 0.1, 5], atol=1e-6)


def test_dropout_takes_the_shorter_range_of_its_neighbours():
    ranges = np.repeat([2.0, math.nan, 1.0], [88, 4, 88])
    assert encode_scan(ranges, -math.pi / 2, math.pi / 180)[360] == pytest.approx(1.0)
