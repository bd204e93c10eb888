import math
import threading

import numpy as np
import pytest

import apple

FAST_VALUES = [1.8, 3.0, 11.6, 40, 0.4, 0.9, 1.5, 0.45]
RAISED_LIMITS = {"max_speed": 2.0, "max_turn_rate": 3.14}


def test_sends_only_changes_and_restores_exactly(create_robot, connect):
    robot = create_robot()
    planner = connect(robot, **RAISED_LIMITS)
    assert planner.set_parameters([FAST_VALUES]).tolist() == [
        [1.8, 3.0, 12, 40, 0.4, 0.9, 1.5, 0.45]
    ]
    values = robot.get_values()
    assert sorted(robot.changed_servers) == ["global", "local", "planner"]
    assert values["planner"]["min_vel_theta"] == -3.0
    assert values["global"]["inflation_radius"] == values["local"]["inflation_radius"] == 0.45
    planner.set_parameters([FAST_VALUES])
    planner.set_parameters([[1.2, *FAST_VALUES[1:]]])
    assert robot.changed_servers[3:] == ["planner"]
    with pytest.raises(apple.InputError, match="finite"):
        planner.connection.apply({"max_vel_x": math.nan})
    planner.close()
    assert robot.get_values() == robot.originals
    assert not robot.ros.call_master("hasParam", f"/apple/originals{robot.move_base}")


def test_own_limits_apply_by_default_with_a_warning(create_robot, connect, caplog):
    robot = create_robot()
    planner = connect(robot)
    assert "max_vel_x = 2, but is held to 0.5" in (stderr := caplog.text)
    assert "--max-speed 2" in stderr
    assert planner.set_parameters([FAST_VALUES])[0, :2].tolist() == [0.5, 1.57]
    assert robot.get_values()["planner"]["min_vel_theta"] == -1.57


@pytest.mark.parametrize(
    ("planner_name", "expected"),
    [
        ("OldPlannerROS", {"max_rot_vel": 3.0, "pdist_scale": 0.9, "gdist_scale": 1.2}),
        (
            "DWAPlannerROS",
            {"max_vel_trans": 1.8, "max_vel_theta": 3.0, "min_vel_theta": 0.4, "vth_samples": 40}
            | {"path_distance_bias": 0.9},
        ),
        ("TebLocalPlannerROS", {"max_vel_x_backwards": 0.2, "max_vel_theta": 3.0}),
    ],
)
def test_aliases_and_coupled_parameters_of_other_planners(
    create_robot, connect, caplog, planner_name, expected
):
    robot = create_robot(planner_name)
    planner = connect(robot, **RAISED_LIMITS)
    assert "has no vx_samples" in caplog.text
    assert planner.controller_name == planner_name
    planner.set_parameters([FAST_VALUES])
    assert robot.get_values()["planner"] == {"max_vel_x": 1.8} | expected
    planner.close()
    assert robot.get_values() == robot.originals


def test_altered_value_is_reported_and_stops_if_out_of_range(create_robot, connect, caplog):
    robot = create_robot()
    planner = connect(robot)
    robot.modify_request = lambda config: (
        config.get("vx_samples") == 12 and config.update(vx_samples=9)
    )
    assert planner.set_parameters([FAST_VALUES])[0, 2] == 9
    assert "set vx_samples=9 (requested 12)" in caplog.text
    robot.modify_request = lambda config: (
        config.get("max_vel_x") == 0.3 and config.update(max_vel_x=5.0)
    )
    with pytest.raises(apple.InputError, match="outside the safe range"):
        planner.set_parameters([[0.3, *FAST_VALUES[1:]]])
    planner.close()
    assert robot.get_values() == robot.originals


def test_blocked_server_times_out_and_its_late_change_is_reverted(
    create_robot, connect, wait_until
):
    robot = create_robot()
    unblocked = threading.Event()
    planner = connect(robot, timeout=1.0, **RAISED_LIMITS)
    robot.modify_request = lambda config: unblocked.wait(90)
    assert planner.connection.apply(planner.space.to_dict(FAST_VALUES)) is None
    assert "did not answer" in planner.connection.get_inactive_reason()
    unblocked.set()
    wait_until(
        lambda: (
            robot.changed_servers.count("planner") == 2 and robot.get_values() == robot.originals
        )
    )


def test_stale_sensors_and_a_finished_goal_restore_originals(create_robot, connect, wait_until):
    robot = create_robot()
    planner = connect(robot, stale_after=0.4, **RAISED_LIMITS)

    def assert_policy_resumes():
        wait_until(lambda: planner.set_parameters([FAST_VALUES])[0, 0] == 1.8)

    def assert_restored(expected_reason):
        wait_until(
            lambda: (
                expected_reason in planner.connection.get_inactive_reason()
                and robot.get_values() == robot.originals
            )
        )
        wait_until(lambda: planner.read()[0, 0] == 0.5)

    for topic, expected_reason in (
        ("scan", "lidar"),
        ("stamps", "lidar"),
        ("odom", "wheels"),
        ("tf", "stale"),
    ):
        assert_policy_resumes()
        robot.disabled_topics = {topic}
        assert_restored(expected_reason)
        robot.disabled_topics = set()
    assert_policy_resumes()
    robot.scan.ranges = [math.nan] * 271
    assert_restored("lidar")
    robot.scan.ranges = [math.inf] * 271
    assert_policy_resumes()
    robot.has_goal = False
    assert_restored("no goal")


def test_startup_error_names_the_missing_resource(create_robot, ros):
    robot = create_robot()

    def assert_startup_fails(match, space=None, **options):
        with pytest.raises(apple.InputError, match=match):
            apple.RosPlanner(space, robot.create_options(**{"wait": 0.05} | options))

    assert_startup_fails(
        r"(?s)/nothing is not published.*/lidar.*/nowhere", scan="/nothing", odom="/nowhere"
    )
    assert_startup_fails("no transform from .*laser' to 'chassis'", base_frame="chassis", timeout=2)
    assert_startup_fails("none of the policy's parameters", apple.ParameterSpace({"wings": (0, 1)}))
    create_robot()
    with pytest.raises(apple.InputError, match=r"several move_base nodes.*--move-base"):
        apple.RosPlanner(options=apple.RosOptions(wait=0.05))
    with pytest.raises(apple.InputError, match=f"no move_base at /typo.*{robot.move_base}"):
        apple.RosPlanner(options=apple.RosOptions(move_base="/typo", wait=0.05))
    assert robot.get_values() == robot.originals


def test_the_state_is_the_simulators_for_an_upside_down_lidar_and_a_plan_in_map(
    create_robot, connect, wait_until, worlds
):
    fleet = apple.SimulatedFleet(worlds[2:3], 1, apple.ParameterSpace())
    fleet.reset([0], np.random.default_rng(0))
    simulator = fleet.simulator
    robot = create_robot()
    simulator.advance(4.5)
    x, y, yaw, v, w = simulator.state["odom"][0].item()
    lidar = simulator.robot.lidar
    map_yaw = 2.0
    mount = robot.create_transform("base", "laser", (lidar.offset, 0, 0))
    mount.transform.rotation.x = 1.0
    mount.transform.rotation.w = 0.0
    robot.transforms = [
        robot.create_transform("map", "odom", (3, -7, map_yaw)),
        robot.create_transform("odom", "base", (x, y, yaw)),
        mount,
    ]
    in_map = simulator.plan(0) @ [1, 1j] * np.exp(1j * map_yaw) + (3 - 7j)
    robot.plan = np.column_stack([in_map.real, in_map.imag])
    robot.scan.angle_min = lidar.angles[0]
    robot.scan.angle_increment = np.diff(lidar.angles)[0]
    robot.scan.ranges = simulator.ranges[0, ::-1].tolist()
    robot.odom.twist.twist.linear.x = v
    robot.odom.twist.twist.angular.z = w
    client = connect(robot).connection.client
    for encoder in apple.StateEncoder(), apple.StateEncoder(pool=10, velocity=True, lookahead=1.0):
        expected = fleet.observe(encoder)[0]
        assert abs(expected[0, encoder.sectors]) > 0.01
        np.testing.assert_allclose(encoder.encode(client.get_readings(1.0)), expected, atol=1e-5)
