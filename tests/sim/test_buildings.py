"""The simulator among walls: maps, boxes, other bodies, and a planner that knows the map."""

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apple import (
    Imperfections,
    InputError,
    Lidar,
    MoveBase,
    OccupancyMap,
    Outcome,
    PlannerSettings,
    Robot,
    Rules,
    Simulator,
    World,
)
from apple.worlds.world import (
    collect_walls,
    compute_box_corners,
    compute_polygon_edges,
    subdivide_segments,
)
from tests.sim.helpers import IDEAL_ROBOT, SEEDS, create_open_world, create_simulator

FULL_CIRCLE_LIDAR = Lidar(
    beams=360, field_of_view=2 * np.pi * 359 / 360, max_range=3.5, offset=-0.03
)


def create_two_rooms(origin=(0, 0), resolution=0.05, **options):
    """Return two rooms of 6 x 6 m. The door is at the top, and the route along the bottom."""
    y, x = (np.indices((round(6 / resolution), round(12 / resolution))) + 0.5) * resolution
    solid = (abs(x - 6) > 5.9) | (abs(y - 3) > 2.9) | ((abs(x - 6) < 0.1) & (y < 4.4))
    occupancy_map = OccupancyMap(solid=solid, resolution=resolution, origin=origin)
    start, goal = np.add(origin, (1, 1)), np.add(origin, (11, 1))
    return World(name="rooms", map=occupancy_map, start=(*start, 0), goal=goal, **options)


def compute_exact_ranges(lidar, walls, circles):
    beams = np.exp(1j * lidar.angles)[:, None]
    first, second = (walls @ [1, 1j] - lidar.offset).T[:, None] / beams
    with np.errstate(all="ignore"):
        hits = first.real + (second - first).real * first.imag / (first - second).imag
        centres = (circles[:, :2] @ [1, 1j] - lidar.offset) / beams
        circle_hits = centres.real - np.sqrt(circles[:, 2] ** 2 - centres.imag**2)
    hits = np.hstack([np.where(first.imag * second.imag <= 0, hits, np.inf), circle_hits])
    ranges = np.where(hits > 0, hits, np.inf).min(axis=1)
    return np.where(ranges < lidar.max_range, ranges, np.inf)


@given(SEEDS, st.sampled_from([Lidar(beams=180), FULL_CIRCLE_LIDAR]), st.sampled_from([10, 700]))
def test_scan_of_cells_boxes_and_circles_matches_ray_casting(seed, lidar, shape_count):
    rng = np.random.default_rng(seed)
    solid = rng.random((200, 200)) < shape_count / 50_000
    solid[92:108, 92:108] = False
    shapes = rng.uniform([-25, -25, 0.05, 0.05, 0.05], [25, 25, 1, 2, 1], (shape_count, 5))
    shapes = shapes[np.hypot(shapes[:, 0], shapes[:, 1]) > 2]
    occupancy_map = OccupancyMap(solid=solid, origin=(-5.013, -4.987))
    world = create_open_world(
        goal=(0.2, 0), map=occupancy_map, boxes=shapes, circles=shapes[:, [1, 0, 4]]
    )
    ranges = create_simulator(world, attrs.evolve(IDEAL_ROBOT, lidar=lidar)).ranges[0]
    expected = compute_exact_ranges(lidar, collect_walls(world.boxes, None), world.circles)
    cells = np.argwhere(solid)[:, ::-1] * 0.05 + 0.025 + occupancy_map.origin
    cells = np.hstack([cells, np.tile([0, 0.05, 0.05], (len(cells), 1))])
    expected = np.minimum(
        expected, compute_exact_ranges(lidar, collect_walls(cells, None), shapes[:0])
    )
    # A beam within 0.2 mm of a corner may go either way.
    assert np.isclose(ranges, expected, atol=2e-3).mean() >= 0.98
    assert (ranges <= expected + 2e-3).mean() >= 0.994


@given(SEEDS, st.sampled_from([(), ((0.4, 0), (-0.3, 0.3), (-0.1, 0), (-0.3, -0.3))]))
def test_clearance_equals_body_to_shape_distance(seed, outline):
    rng = np.random.default_rng(seed)
    robot = attrs.evolve(IDEAL_ROBOT, outline=outline)
    x, y = rng.uniform(0.5, 1.0) * np.array([np.cos(angle := rng.uniform(0, 7)), np.sin(angle)])
    box = np.array([[x, y, angle**2, 0.7, 0.3]])
    circle = np.array([[y, -x, 0.1]])
    body = subdivide_segments(compute_polygon_edges(robot.polygons), 0.01)[:, 0] @ [1, 1j]
    box_points = subdivide_segments(compute_polygon_edges(compute_box_corners(box)), 0.01)[:, 0] @ [
        1,
        1j,
    ]
    for world, expected in (
        (create_open_world(boxes=box), abs(body[:, None] - box_points).min()),
        (create_open_world(circles=circle), max(abs(body - complex(y, -x)).min() - 0.1, 0)),
    ):
        assert create_simulator(world, robot).state["clearance"][0] == pytest.approx(
            expected, abs=0.008
        )


def test_obstacle_inside_outline_gives_zero_clearance():
    robot = attrs.evolve(IDEAL_ROBOT, outline=((1, 0), (0, 1), (-1, 0), (0, -1)))
    for world in (
        create_open_world(circles=[[0.3, 0, 0.01]]),
        create_open_world(boxes=[[0.3, 0, 1, 0.1, 0.1]]),
    ):
        assert create_simulator(world, robot).state["clearance"][0] == 0


@pytest.mark.parametrize(
    ("heights", "is_visible", "outcome"),
    [
        ((0, 1), True, Outcome.COLLIDED),
        ((0, 0.1), False, Outcome.COLLIDED),
        ((0.35, 1), False, Outcome.COLLIDED),
        ((0.7, 0.8), False, Outcome.SUCCEEDED),
        ((-1, 0), False, Outcome.SUCCEEDED),
    ],
)
def test_obstacle_height_determines_visibility_and_collision(heights, is_visible, outcome):
    simulator = create_simulator(create_open_world(boxes=[[2, 0, 0.3, 0.2, 3]], heights=[heights]))
    assert np.isfinite(simulator.ranges).any() == is_visible
    simulator.steer(0, (2, 0))
    simulator.advance(4)
    assert simulator.state["outcome"][0] == outcome


@pytest.mark.parametrize(
    ("world", "stack", "has_static_map"),
    [
        (create_two_rooms(), MoveBase(), True),
        (create_two_rooms((5e5, -4e6), 0.025), MoveBase(global_obstacle_layer=False), True),
        (create_two_rooms(known=False), MoveBase(), False),
        (create_two_rooms(), MoveBase(static_map=False, global_rolling_window=True), False),
    ],
)
def test_first_plan_uses_door_only_with_static_map(world, stack, has_static_map):
    simulator = create_simulator(world, attrs.evolve(IDEAL_ROBOT, move_base=stack))
    assert (simulator.plan(0)[:, 1].max() > 3.4) == has_static_map
    simulator.advance(100)
    assert simulator.state["outcome"][0] == Outcome.SUCCEEDED


def test_plan_avoids_sensed_obstacle_missing_from_map():
    simulator = create_simulator(create_two_rooms(circles=[[2.5, 2.2, 0.5]]))
    assert np.linalg.norm(simulator.plan(0) - (1.5, 1.2), axis=1).min() > 0.7


def test_goal_behind_wall_requires_line_of_sight():
    simulator = create_simulator(
        attrs.evolve(create_two_rooms(), start=(5.5, 1, 1.57), goal=(6.45, 1))
    )
    simulator.advance(100)
    state = simulator.state[0]
    assert (state["outcome"], state["truth"]["x"] > 6) == (Outcome.SUCCEEDED, True)


def test_localization_cancels_odometry_drift():
    imperfections = Imperfections(skid=0.2, localisation_error=0)
    world = attrs.evolve(create_two_rooms(), start=(3, 3, 0))
    errors = {}
    for known in (True, False):
        simulator = create_simulator(
            attrs.evolve(world, known=known), Robot(imperfections=imperfections)
        )
        simulator.steer(0, (0, 2))
        simulator.advance(5)
        simulator.steer(0, (0.2, 0))
        simulator.advance(1.5)
        state = simulator.state[0]
        estimated_offset = simulator.get_goal(0) - simulator.odometry[0, :2]
        errors[known] = np.linalg.norm(world.goal - state["truth"].item()[:2] - estimated_offset)
    assert errors[True] < 0.1 < 0.3 < errors[False]


def test_episode_is_independent_of_other_worlds_in_batch(worlds):
    mixed = [
        create_two_rooms(),
        worlds[0],
        create_two_rooms(resolution=0.1),
        create_two_rooms(known=False),
    ]
    batch = Simulator(mixed, 4, threads=1)
    for index in range(4):
        batch.reset(index, index, 7)
    for _ in range(8):
        batch.advance(1)
    for index, world in enumerate(mixed):
        single = Simulator([world])
        single.reset(0, 0, 7)
        single.advance(8)
        assert single.state["truth"][0] == batch.state["truth"][index]


def test_distant_lethal_cells_are_partitioned_and_retained():
    posts = [(x, y, 0.12) for x in np.arange(0, 46, 0.6) for y in (-1.8, -0.8, 0.8, 1.8)]
    stack = MoveBase(global_width=95, global_height=8, global_update_frequency=20)
    simulator = create_simulator(
        create_open_world(goal=(45, 0), circles=posts), Robot(move_base=stack)
    )
    simulator.steer(0, (2, 0))
    simulator.advance(21)
    metadata = simulator._stack.state["global_costmap"][0]
    lethal_cells = simulator._stack._global_lethal_cells[0, : metadata["lethal_count"]]
    assert 0.75 * len(lethal_cells) < metadata["distant_count"] < len(lethal_cells)
    assert len(np.unique(lethal_cells, axis=0)) == len(lethal_cells)
    assert np.ptp(lethal_cells[:, 0]) * 0.05 > 40


def test_global_inflation_override_holds_until_policy_sets_inflation():
    stack = MoveBase(global_inflation_radius=0.7, global_cost_scaling_factor=1)
    simulator = create_simulator(create_two_rooms(), attrs.evolve(IDEAL_ROBOT, move_base=stack))
    assert simulator.plan(0)[:, 1].max() > 4.0
    simulator.set_parameters(["inflation_radius"], [[0.3]])
    simulator.advance(0.05)
    simulator.advance(1)
    assert simulator.plan(0)[:, 1].max() < 3.85


def test_infinite_ranges_clear_only_with_inf_is_valid():
    lethal_counts = {}
    for valid in (False, True):
        simulator = create_simulator(
            create_open_world(circles=[[1.5, 1, 0.2]]),
            attrs.evolve(IDEAL_ROBOT, move_base=MoveBase(inf_is_valid=valid)),
        )
        simulator.ranges[:] = np.inf
        simulator.advance(0.05)
        lethal_counts[valid] = simulator._stack.state["local_costmap"]["lethal_count"][0]
    assert lethal_counts[True] == 0 < lethal_counts[False]


def test_time_scale_extends_time_limit_for_slow_robot():
    outline = ((-0.105, -0.105), (-0.105, 0.105), (0.041, 0.105), (0.041, -0.105))
    robot = Robot(
        outline=outline,
        lidar=FULL_CIRCLE_LIDAR,
        imperfections=Imperfections(pivot=0),
        move_base=MoveBase(
            footprint=outline, local_width=3, local_height=3, controller_frequency=10
        ),
        planner=PlannerSettings(max_vel_x=0.22, sim_time=1, inflation_radius=1),
    )
    results = []
    for scale in (1, 3):
        simulator = create_simulator(
            create_two_rooms(time_scale=scale), robot, Rules(time_limit=30)
        )
        simulator.advance(100)
        results.append(simulator.state[["outcome", "time"]][0].item())
    assert results[0] == (Outcome.TIMEOUT, 30)
    assert (results[1][0], 11 / 0.22 < results[1][1] < 90) == (Outcome.SUCCEEDED, True)


@pytest.mark.parametrize(
    "world",
    [create_open_world(boxes=[[0, 0, 1, 9, 9]]), attrs.evolve(create_two_rooms(), goal=(6, 1))],
)
def test_start_or_goal_inside_obstacle_raises_input_error(world):
    with pytest.raises(InputError, match="is in an obstacle"):
        Simulator([world])
