"""The limits hold in every state, against real parameter servers."""

import math

import pytest

import apple

FAST_VALUES = [1.8, 3.0, 12, 40, 0.4, 0.9, 1.5, 0.45]
SLOWER_VALUES = [1.14, 2.0, 10, 30, 0.3, 0.8, 1.2, 0.4]


def request_speed(planner, values=FAST_VALUES):
    return planner.set_parameters([values])[0, 0]


def test_operators_values_override_the_option_and_the_policy(
    create_robot, connect, wait_until, caplog
):
    robot = create_robot()
    planner = connect(robot, max_speed=1.5)
    assert request_speed(planner) == 1.5
    robot.set_values(max_vel_x=0.05)
    robot.set_values("local", inflation_radius=1.5)
    wait_until(lambda: "max_vel_x = 0.05" in caplog.text and "radius = 1.5" in caplog.text)
    assert request_speed(planner, SLOWER_VALUES) == 0.05
    assert robot.get_values()["planner"]["min_vel_x"] == 0.05
    assert robot.get_values()["local"]["inflation_radius"] == 1.5
    planner.close()
    robot.originals["planner"]["max_vel_x"] = 0.05
    robot.originals["local"]["inflation_radius"] = 1.5
    assert robot.get_values() == robot.originals


def test_operator_can_set_the_original_value_as_a_limit(create_robot, connect, wait_until, caplog):
    robot = create_robot()
    planner = connect(robot, max_speed=1.5)
    request_speed(planner)
    robot.set_values(max_vel_x=0.5)
    wait_until(lambda: "max_vel_x = 0.5. The policy is limited to 0.5" in caplog.text)
    assert request_speed(planner) == 0.5


def test_operators_change_between_a_read_and_a_write_is_not_lost(
    create_robot, connect, wait_until, monkeypatch
):
    robot = create_robot()
    planner = connect(robot, max_speed=1.5)
    client = planner.connection.client.parameters
    set_parameters = client.set_parameters

    def set_after_operator(*arguments):
        monkeypatch.undo()
        robot.set_values(max_vel_x=0.25)
        return set_parameters(*arguments)

    monkeypatch.setattr(client, "set_parameters", set_after_operator)
    request_speed(planner)
    wait_until(lambda: robot.get_speed() == 0.25)
    assert request_speed(planner) == 0.25
    planner.close()
    assert robot.get_speed() == 0.25


def test_option_below_own_speed_applies_in_every_state(create_robot, connect, wait_until):
    robot = create_robot()
    planner = connect(robot, max_speed=0.25, stale_after=1.0)
    assert robot.get_speed() == 0.25
    speeds = []
    robot.modify_request = lambda config: speeds.append(config.get("max_vel_x", 0))
    for disabled_topics, has_goal in (({"scan"}, True), (set(), False)):
        wait_until(lambda: planner.set_parameters([FAST_VALUES])[0, 2] == 12)
        robot.disabled_topics = disabled_topics
        robot.has_goal = has_goal
        wait_until(lambda: robot.get_values()["planner"]["vx_samples"] == 6)
        robot.disabled_topics = set()
    assert max(speeds) == 0.25
    robot.set_values(max_vel_x=0.9)
    wait_until(lambda: robot.get_speed() == 0.25)
    planner.close()
    assert robot.get_speed() == 0.9


def test_written_back_values_do_not_become_originals(create_robot, connect, wait_until, caplog):
    robot = create_robot()
    planner = connect(robot, max_speed=1.5, max_turn_rate=3.14)
    request_speed(planner, SLOWER_VALUES)
    snapshot = robot.get_values()["planner"]
    robot.set_values(max_vel_x=0.1)
    wait_until(lambda: "max_vel_x = 0.1." in caplog.text)
    assert request_speed(planner) == 0.1
    robot.set_values(**snapshot)
    wait_until(lambda: "max_vel_x = 1.14" in caplog.text)
    assert planner.set_parameters([FAST_VALUES])[0, [0, 2]].tolist() == [1.14, 12]
    planner.close()
    assert robot.get_values() == robot.originals


@pytest.mark.parametrize("invalid_range", [0.004, 0.0, math.nan, -math.inf])
def test_mostly_invalid_scan_restores_own_values(create_robot, connect, wait_until, invalid_range):
    robot = create_robot()
    planner = connect(robot, max_speed=1.5)
    assert request_speed(planner) == 1.5
    robot.scan.ranges = [invalid_range] * 200 + [2.0] * 71
    wait_until(lambda: robot.get_values() == robot.originals)
    assert "most beams are invalid" in planner.connection.get_inactive_reason()


@pytest.mark.parametrize(
    "ranges",
    [[2.0] * 120 + [0.0] * 30 + [2.0] * 121, [2.0] * 181, [2.0, 2.0, math.nan] * 90],
    ids=["blind_sector", "narrow_field_of_view", "many_dropouts"],
)
def test_blind_lidar_limits_the_policy_to_own_speeds(create_robot, connect, wait_until, ranges):
    robot = create_robot()
    planner = connect(robot, max_speed=1.5, max_turn_rate=3.14)
    assert request_speed(planner) == 1.5
    robot.scan.ranges = ranges
    wait_until(lambda: robot.get_speed() == 0.5)
    assert planner.set_parameters([FAST_VALUES])[0, :3].tolist() == [0.5, 1.57, 12]
    robot.scan.ranges = [math.nan if index % 30 < 2 else math.inf for index in range(271)]
    wait_until(lambda: request_speed(planner) == 1.5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.5, 0.4, 0.6, 1.0]),
        ({"max_speed": 0.2}, [0.2, 0.2, 0.2, 1.0]),
        ({"max_speed": 2.0, "allow": {"vx_max": 3.0}}, [2.0, 0.4, 0.6, 1.0]),
    ],
)
def test_unknown_speeds_and_accelerations_are_limited(create_robot, connect, options, expected):
    robot = create_robot("UnknownPlanner")
    space = apple.ParameterSpace(dict.fromkeys(robot.originals["planner"], (0.1, 5.0)))
    assert connect(robot, space, **options).set_parameters([space.high]).tolist() == [expected]


@pytest.mark.parametrize(
    ("allow", "expected_message"),
    [
        ({"acc_lim_xx": 5}, "no parameter acc_lim_xx. Did you mean 'acc_lim_x'"),
        ({"max_vel_x": 0.1}, "no effect: --max-speed sets the limit"),
        ({"vx_samples": 50}, "no effect: vx_samples is neither a speed nor an acceleration"),
        ({"acc_lim_x": 7}, r"no effect: it does not extend the safe range \[5, 10\]"),
        ({"acc_lim_x": 1}, r"no effect: the policy stays within \[6, 15\]"),
    ],
)
def test_ineffective_allow_raises_input_error(create_robot, connect, allow, expected_message):
    robot = create_robot()
    with pytest.raises(apple.InputError, match=expected_message):
        connect(robot, apple.ParameterSpace({"acc_lim_x": (6, 15)}), allow=allow)
    assert not robot.changed_servers
    assert robot.ros.get_parameter(f"/apple/originals{robot.move_base}") is None


@pytest.mark.parametrize(
    ("costmap_parameters", "expected"),
    [
        ({"robot_radius": 0.2, "footprint": "[]"}, 0.21),
        ({"footprint": "[[0.3, 0.15], [0.3, -0.15], [-0.3, -0.15], [-0.3, 0.15]]"}, 0.16),
        ({"robot_radius": 0.9}, 0.3),
    ],
)
def test_inflation_radius_stays_above_the_inscribed_or_own_radius(
    create_robot, connect, costmap_parameters, expected
):
    planner = connect(create_robot(**costmap_parameters))
    assert planner.set_parameters([[*FAST_VALUES[:7], 0.02]])[0, 7] == pytest.approx(expected)


def test_inflation_is_sent_only_if_it_changes_the_costmap(create_robot, connect):
    robot = create_robot(resolution=0.05)
    space = apple.ParameterSpace({"inflation_radius": (0.1, 1), "cost_scaling_factor": (1, 20)})
    planner = connect(robot, space)
    for values, expected_count in ([0.41, 5], 1), ([0.44, 5.02], 1), ([0.46, 5], 2), ([0.46, 6], 3):
        planner.set_parameters([values])
        assert robot.changed_servers.count("global") == expected_count


def test_restart_loads_own_values_and_keeps_the_limits(create_robot, connect, wait_until, caplog):
    robot = create_robot()
    planner = connect(robot, max_speed=1.5, max_turn_rate=3.14)
    robot.set_values(max_vel_x=0.25)
    wait_until(lambda: "max_vel_x = 0.25" in caplog.text)
    request_speed(planner)
    robot.stop_servers()
    namespace = f"{robot.move_base}/TrajectoryPlannerROS"
    expected = robot.originals["planner"] | {"max_vel_x": 0.25}
    wait_until(lambda: robot.ros.get_parameter(namespace) == expected)
    robot.ros.set_param(f"{namespace}/max_vel_x", 0.5)  # As the launch file does.
    robot.start_servers()
    wait_until(lambda: planner.set_parameters([FAST_VALUES])[0, :2].tolist() == [0.25, 3.0])


def test_training_stops_after_a_restart_with_another_planner(create_robot, connect, wait_until):
    robot = create_robot()
    planner = connect(robot, max_speed=1.5)
    request_speed(planner)
    robot.stop_servers()
    robot.start_servers("DWAPlannerROS")
    wait_until(planner.connection.closed.is_set)
    with pytest.raises(apple.InputError, match=r"tuned for TrajectoryPlannerROS.*DWAPlannerROS"):
        request_speed(planner)
    planner.close()
    assert robot.get_values()["planner"]["path_distance_bias"] == 32
    stored_values = robot.ros.get_parameter(f"{robot.move_base}/TrajectoryPlannerROS")
    assert stored_values == robot.originals["planner"]


def test_session_stops_when_another_claims_the_robot(create_robot, connect):
    robot = create_robot()
    first_planner = connect(robot, max_speed=1.5)
    request_speed(first_planner)
    second_planner = connect(robot, max_speed=1.0)
    with pytest.raises(apple.InputError, match="now tunes this robot"):
        request_speed(first_planner, SLOWER_VALUES)
    first_planner.close()
    assert request_speed(second_planner) == 1.0
    second_planner.close()
    assert robot.get_values() == robot.originals
