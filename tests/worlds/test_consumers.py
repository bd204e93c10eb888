"""Occupancy maps in evaluation, rendering and demonstrations."""

import numpy as np
import pytest

import apple
from apple.envs.render import draw_top_view
from apple.evaluation.animation import record_scenes


@pytest.fixture(scope="module")
def corridor():
    """100 m long, with a wall that leaves a gap on the left 3 m ahead of the start."""
    solid = np.pad(np.zeros((36, 996), bool), 2, constant_values=True)
    solid[:24, 50:52] = solid[:10, 900:910] = True
    occupancy_map = apple.OccupancyMap(solid=solid, resolution=0.1)
    path = [(5.1, 2.7)]
    return apple.World(
        name="c", map=occupancy_map, start=(2, 1, 0), goal=(9, 1), path=path, time_scale=1.5
    )


def test_failure_penalty_uses_scaled_time_limit(corridor):
    rules = apple.Rules(time_limit=2)
    results = apple.evaluate({"default": apple.FixedPolicy()}, [corridor], 1, rules=rules)
    assert results.penalised_times("default").item() == results.episodes[0].time == 3


def test_rendering_crops_map_to_route(corridor):
    robot = apple.Robot(outline=((0.2, 0), (-0.2, 0.2), (-0.2, -0.2)))
    rules = apple.Rules(time_limit=1)
    recorded = record_scenes({"default": apple.FixedPolicy()}, [corridor], robot, rules, 0)
    (scene,) = recorded["scenes"]
    assert np.ptp(scene["view"], axis=0) == pytest.approx((12, 6.7), abs=0.2)
    corners = np.vstack(scene["polygons"]).tolist()
    assert ([5.2, 2.4] in corners, [91, 1] in corners) == (True, False)
    assert np.shape(recorded["body"]) == (1, 3, 2)
    simulator = apple.Simulator([corridor], robot=robot)
    simulator.reset(0, 0, 0)
    center_pixels = draw_top_view(simulator, 0)[320, 290:320]
    assert (center_pixels == (0x5B, 0x64, 0x70)).all(axis=1).sum() == pytest.approx(9, abs=2)


def test_teleoperator_avoids_walls_and_records_plans(corridor):
    simulator = apple.Simulator([corridor])
    demonstration = apple.SimulatedTeleoperator().demonstrate(simulator, np.random.default_rng(0))
    assert demonstration.odometry[:, 1].max() > 1.5
    assert demonstration.plans[0, :, 1].max() > 1.5
