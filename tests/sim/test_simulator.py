"""The simulator among circles: determinism, sensors, the drive and move_base's behaviour."""

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

from apple import (
    Imperfections,
    InputError,
    Lidar,
    MoveBase,
    Outcome,
    PlannerSettings,
    Robot,
    Rules,
    Simulator,
)
from apple.records import GoalStatus
from benchmarks.replay import Replay
from tests.sim.helpers import SEEDS, create_open_world, create_simulator


def create_ring(radius, center=(0, 0)):
    angles = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    return np.column_stack(
        [
            center[0] + radius * np.cos(angles),
            center[1] + radius * np.sin(angles),
            np.full(80, 0.075),
        ]
    )


def test_episode_is_independent_of_batch_threads_and_step_size(worlds):
    single = Simulator(worlds, 1, threads=1)
    single.reset(0, 5, 42)
    single.advance(15)
    batch = Simulator(worlds, 7, threads=3)
    for i in range(7):
        batch.reset(i, i, 42 if i == 5 else i)
    batch.set_parameters(["inflation_radius"], [[0.3 if i == 5 else 0.1 * i] for i in range(7)])
    for seconds in (0, 0.05, 4.95, 10):
        batch.advance(seconds)
    assert batch.state[5].tobytes() == single.state[0].tobytes()
    assert single.get_episode_metrics(0).distance > 2


def test_seed_affects_noisy_robot_but_not_ideal_robot(worlds):
    def get_final_states(robot):
        runs = [create_simulator(worlds[5], robot, seed=seed) for seed in range(2)]
        for run in runs:
            run.advance(10)
        return {run.state["truth"][0].item() for run in runs}

    assert len(get_final_states(Robot())) == 2
    assert len(get_final_states(Robot().ideal())) == 1


def test_spread_scales_imperfections_per_episode():
    robot = Robot(imperfections=Imperfections(spread=0.5))
    pivots = [
        create_simulator(create_open_world(), robot, seed=seed).state["noise_model"]["pivot"][0]
        for seed in range(8)
    ]
    assert len(set(pivots)) == 8
    assert all(0.5 <= pivot / robot.imperfections.pivot <= 1.5 for pivot in pivots)


@given(SEEDS, st.integers(2, 900), st.sampled_from([1.0, 4.71238, 2 * np.pi]))
def test_scan_matches_brute_force_ray_casting(seed, beams, field_of_view):
    rng = np.random.default_rng(seed)
    lidar = Lidar(beams=beams, field_of_view=field_of_view, max_range=6)
    circles = rng.uniform([-7, -7, 0.03], [7, 7, 0.8], (40, 3))
    circles = circles[np.hypot(circles[:, 0], circles[:, 1]) > circles[:, 2] + 0.2]
    offsets = circles[:, :2] - [lidar.offset, 0]
    projections = np.column_stack([np.cos(lidar.angles), np.sin(lidar.angles)]) @ offsets.T
    discriminants = circles[:, 2] ** 2 - (offsets**2).sum(axis=1) + projections**2
    expected = np.where(
        (discriminants > 0) & (projections > 0), projections - np.sqrt(abs(discriminants)), np.inf
    ).min(axis=1)
    is_unambiguous = (abs(discriminants).min(axis=1) > 1e-5) & (abs(expected - 6) > 1e-3)
    ranges = create_simulator(create_open_world(circles), Robot(lidar=lidar).ideal()).ranges[0]
    np.testing.assert_allclose(
        ranges[is_unambiguous], np.where(expected < 6, expected, np.inf)[is_unambiguous], atol=1e-3
    )


@pytest.fixture(scope="module")
def replay():
    return Replay(MoveBase(local_width=3.51, local_height=2.26))


@given(SEEDS, st.floats(0, 2), st.floats(0, 0.05))
def test_inflation_matches_distance_transform(replay, seed, radius, density):
    rng = np.random.default_rng(seed)
    x, y = rng.integers([0, 0], [70, 45])
    lethal = np.zeros((45, 70), bool)
    lethal[y:, x:] = rng.random((45 - y, 70 - x)) < density
    lethal[y, x] = True
    cells = distance_transform_edt(~lethal)
    margins = cells * 0.05 - replay.settings.inscribed_radius
    expected = np.select(
        [lethal, cells > np.ceil(radius / 0.05), margins <= 0],
        [254, 0, 253],
        252 * np.exp(-10 * margins),
    )
    assert (replay.inflate_costmap(lethal, radius, 10.0) == expected.astype(int)).all()


@given(st.data(), st.integers(0, 7))
def test_any_parameters_within_bounds_give_finite_bounded_motion(worlds, data, world_index):
    values = {
        spec.name: data.draw(st.sampled_from([*spec.bounds, spec.default]), label=spec.name)
        for spec in PlannerSettings().get_parameter_specs()
    }
    # With the finest granularity and 300 x 300 samples, one cycle would take minutes.
    is_costly = values["vx_samples"] * values["vtheta_samples"] > 300
    for name in ("sim_granularity", "angular_sim_granularity") if is_costly else ():
        values[name] = max(values[name], 0.5)
    robot = Robot(planner=PlannerSettings(**values))
    simulator = create_simulator(worlds[world_index], robot)
    for _ in range(60):
        simulator.advance(simulator.period)
        assert np.isfinite(simulator.commands).all()
        assert np.isfinite(simulator.ground_truth).all()
        assert abs(simulator.ground_truth[0, 3]) <= robot.wheels.max_speed
        assert abs(simulator.ground_truth[0, 4]) <= robot.wheels.max_turn_rate
    assert simulator.cycle_counts[0] == 60 or simulator.outcomes[0] == Outcome.COLLIDED


@pytest.mark.parametrize(("y", "collides"), [(0.25, True), (0.265, False)])
def test_collision_uses_body_instead_of_padded_footprint(y, collides):
    simulator = create_simulator(create_open_world([(1, y, 0.05)]))
    simulator.steer(0, (1.0, 0.0))
    simulator.advance(2)
    assert (simulator.state["outcome"][0] == Outcome.COLLIDED) == collides


def test_commands_are_delayed_and_odometry_omits_pivot_slip():
    imperfections = attrs.evolve(Imperfections.none(), delay=0.2, pivot=0.1)
    simulator = create_simulator(create_open_world(), Robot(imperfections=imperfections))
    state = simulator.state[0]
    simulator.steer(0, (0.0, 1.0))
    simulator.advance(0.2)
    assert state["truth"]["yaw"] == 0
    simulator.advance(1.5)
    x, y, yaw, *_ = state["truth"].item()
    assert (x + 0.1 * np.cos(yaw), y + 0.1 * np.sin(yaw)) == pytest.approx((0.1, 0), abs=1e-4)
    assert state["odom"].item()[:3] == (0, 0, pytest.approx(1.485, abs=0.01))


def test_enclosed_robot_aborts_after_four_recoveries():
    simulator = create_simulator(
        create_open_world(create_ring(1.0)),
        rules=Rules(start_noise=0, time_limit=70),
        robot=Robot(lidar=Lidar(field_of_view=6.28)).ideal(),
    )
    simulator.advance(4.9)
    assert simulator.get_episode_metrics(0).recovery_count == 0
    simulator.advance(100)
    state = simulator.state[0]
    assert simulator.get_episode_metrics(0).recovery_count == 4
    assert simulator.get_goal_status(0) == GoalStatus.ABORTED
    assert (state["outcome"], state["time"]) == (Outcome.TIMEOUT, 70)


def test_inflation_change_invalidates_cached_plan_failure():
    robot = Robot(lidar=Lidar(field_of_view=6.28)).ideal()
    simulator = create_simulator(
        create_open_world(create_ring(1.0)[3:-3]), robot
    )  # The gap is narrower than the robot.
    simulator.advance(0.3)
    assert not len(simulator.plan(0))
    simulator.set_parameters(["inflation_radius"], np.array([[0.05]]))
    simulator.advance(0.1)  # The global costmap's next update is still to come.
    assert len(simulator.plan(0))


def test_robot_stops_at_goal_position_and_heading():
    simulator = create_simulator(
        create_open_world(goal=(0, 2)), rules=Rules(goal_radius=0, start_noise=0)
    )
    simulator.advance(30)
    x, y, yaw, v, _ = simulator.state["truth"][0].item()
    assert simulator.get_goal_status(0) == GoalStatus.REACHED
    assert np.hypot(x, y - 2) <= 0.25
    assert abs(yaw) <= 0.157
    assert v == 0


def test_footprint_padding_determines_passable_gaps():
    gate = [(3, side * y, 0.075) for side in (-1, 1) for y in np.arange(0.55, 2.5, 0.1)]

    def measure_max_lateral_offset(stack):
        robot = Robot(move_base=stack, planner=PlannerSettings(inflation_radius=0.7)).ideal()
        simulator = create_simulator(create_open_world(gate), robot)
        max_offset = 0
        for _ in range(40):
            simulator.advance(1)
            max_offset = max(max_offset, abs(simulator.state["truth"]["y"][0]))
        return max_offset

    assert (
        measure_max_lateral_offset(MoveBase(controller_frequency=10, local_resolution=0.04)) < 0.3
    )
    assert measure_max_lateral_offset(MoveBase(footprint_padding=0.4)) > 1


@pytest.mark.parametrize(
    ("operation", "expected_message"),
    [
        (lambda s: s.set_parameters(["max_vel_y"], [[1]]), "Did you mean 'max_vel_x'"),
        (lambda s: s.set_parameters(["max_vel_x"], [[np.nan]]), "finite"),
        (lambda s: s.set_parameters(["vx_samples"], [[301]]), "between 1 and 300"),
        (lambda s: s.set_parameters(["max_vel_x"], [1]), r"shape \(1, 1\)"),
        (lambda s: s.advance(0.07), "control cycle"),
        (lambda s: s.reset(0, 1, 0), "world must be"),
        (lambda s: Simulator([create_open_world(goal=(30, 0))]), "outside the global costmap"),
        (lambda s: Simulator([]), "at least one World"),
        (lambda s: MoveBase(footprint=[[0, 0], [1, 1]]), "3 corners"),
        (lambda s: MoveBase(global_width=1e5), "global costmap"),
        (lambda s: Robot(lidar=Lidar), "Lidar object"),
    ],
)
def test_invalid_argument_raises_input_error(operation, expected_message):
    with pytest.raises(InputError, match=expected_message):
        operation(create_simulator(create_open_world()))
