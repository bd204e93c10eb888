import math
import textwrap

import attrs
import hypothesis
import pytest
from hypothesis import strategies as st

import apple
from apple import InputError
from apple.robots.ros1.reader import parse_robot_files
from apple.robots.ros1.rosparam import read_settings
from apple.robots.summary import find_robot_differences


def replace_in_file(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_missing_parameters_use_move_base_defaults(robot_directory):
    robot = apple.read_robot(robot_directory)
    planner = robot.planner
    move_base = robot.move_base
    assert (robot.source, robot.caveats) == ("mon rôbot", ())
    assert (planner.max_vel_x, planner.path_distance_bias, planner.inflation_radius) == (
        0.2,
        0.5,
        0.4,
    )
    assert (planner.sim_time, planner.goal_distance_bias, planner.escape_vel) == (1.7, 0.8, -0.1)
    assert (move_base.dwa, move_base.footprint_padding, move_base.local_update_frequency) == (
        False,
        0.01,
        5,
    )
    assert (move_base.obstacle_range, move_base.raytrace_range, move_base.recovery_clears) == (
        2,
        3,
        True,
    )
    assert (move_base.static_map, move_base.global_width, move_base.planner_frequency) == (
        False,
        24,
        0.5,
    )
    assert robot.outline == move_base.footprint
    assert (robot.imperfections.pivot, robot.lidar.offset, robot.wheels.max_speed) == (0, 0, 0.2)


def test_barn_files_match_built_in_jackal_except_limits(shared):
    robot = parse_robot_files([shared / "barn" / "params"])
    assert set(find_robot_differences(robot, apple.Robot())) == {
        "Wheels.max_speed",
        "Wheels.max_turn_rate",
        "MoveBase.static_map",
    }
    assert (robot.imperfections, robot.caveats) == (apple.Imperfections(), ())
    assert robot.move_base.planner_frequency == 20
    assert parse_robot_files([shared / "user_files" / "jackal"]).move_base.static_map


def test_turtlebot3_files_configure_planner_and_costmaps(shared):
    with pytest.warns(apple.RobotWarning) as caught_warnings:
        robot = apple.read_robot(shared / "user_files" / "turtlebot3")
    assert "TrajectoryPlannerROS is used" in str(caught_warnings[0].message)
    assert "DWAPlannerROS" in str(caught_warnings[0].message)
    planner = robot.planner
    move_base = robot.move_base
    assert (planner.max_vel_x, planner.inflation_radius, planner.cost_scaling_factor) == (
        0.18,
        1,
        3,
    )
    assert (move_base.obstacle_range, move_base.static_map, move_base.controller_frequency) == (
        3,
        True,
        10,
    )
    assert robot.inflation_layers == ("inflation_layer", "inflation_layer")


@pytest.mark.parametrize(
    ("text", "attribute_path", "expected"),
    [
        ("TrajectoryPlannerROS: {path_distance_bias: 2}", "planner.path_distance_bias", 2),
        ("TrajectoryPlannerROS/max_vel_theta: !degrees 90", "planner.max_vel_theta", math.pi / 2),
        ("TrajectoryPlannerROS/min_vel_theta: rad(-pi/4)", "planner.min_vel_theta", -math.pi / 4),
        ("TrajectoryPlannerROS: {sim_time: 1, sim_time: 3}", "planner.sim_time", 3),
        ("a: 1\n---\nTrajectoryPlannerROS: {dwa: Yes}", "move_base.dwa", True),
        ("a: &a {sim_time: 3}\nTrajectoryPlannerROS: {<<: *a}", "planner.sim_time", 3),
        ("/robot1/move_base/planner_patience: 2", "move_base.planner_patience", 2),
        ("max_vel_x: 0.15\ncontroller_frequency: 10", "planner.max_vel_x", 0.15),
        ("local_costmap: {width: 2.5}", "move_base.local_width", 3),
        ("local_costmap: {inflation_radius: 0.7}", "planner.inflation_radius", 0.7),
        ("local_costmap: {inflation_radius: 0.7}", "move_base.global_inflation_radius", 0.4),
        ("local_costmap: {cushion: {enabled: false}}", "planner.inflation_radius", 0),
        ("raytrace_range: 5\nplanner_patience: 1", "move_base.raytrace_range", 5),
        ("obstacle_range: 5", "move_base.obstacle_range", 2),
        ("recovery_behaviors: []", "move_base.recovery_behavior_enabled", False),
    ],
)
def test_parameter_names_resolve_as_in_move_base(
    read_with_overrides, text, attribute_path, expected
):
    section, name = attribute_path.split(".")
    assert getattr(getattr(read_with_overrides(text), section), name) == pytest.approx(expected)


def test_footprint_takes_precedence_over_robot_radius(read_with_overrides):
    assert len(read_with_overrides("robot_radius: 0.3").outline) == 4
    corners = read_with_overrides("robot_radius: 0.3\nfootprint: '[]'").outline
    assert [math.hypot(*corner) for corner in corners] == pytest.approx([0.3] * 16)


def test_file_name_selects_costmap_namespace(robot_directory):
    (robot_directory / "costmap_global.yaml").write_text("cushion: {inflation_radius: 0.9}")
    robot = apple.read_robot(robot_directory)
    assert (robot.planner.inflation_radius, robot.move_base.global_inflation_radius) == (0.4, 0.9)


def test_rosparam_dump_matches_directory(robot_directory, tmp_path):
    common = textwrap.indent((robot_directory / "costmap_common.yaml").read_text(), "  ")
    node = (robot_directory / "planner.yaml").read_text() + (
        robot_directory / "costmaps.yaml"
    ).read_text()
    node += f"local_costmap:\n{common}global_costmap:\n{common}"
    dump = "robot_description: '<robot/>'\nblob: !!binary aGk=\namcl: {controller_frequency: 3}\n"
    dump += f"bot:\n  move_base:\n{textwrap.indent(node, '    ')}"
    (tmp_path / "dump.yaml").write_text(dump)
    assert not find_robot_differences(
        apple.read_robot(tmp_path / "dump.yaml"), apple.read_robot(robot_directory)
    )
    (tmp_path / "dump.yaml").write_text(dump + dump.replace("bot:", "twin:"))
    with pytest.raises(InputError, match="/bot/move_base and /twin/move_base"):
        apple.read_robot(tmp_path / "dump.yaml")


def test_read_robot_accepts_bom_crlf_and_quoted_values(robot_directory):
    expected_robot = apple.read_robot(robot_directory)
    replace_in_file(
        robot_directory / "costmap_common.yaml", "footprint: [[-0.15,", 'footprint: "[ [-15e-2,'
    )
    replace_in_file(robot_directory / "costmap_common.yaml", "-0.12]]", '-0.12] ]"  # metres')
    replace_in_file(robot_directory / "planner.yaml", "0.05", "5e-2")
    for file in robot_directory.iterdir():
        file.write_text(f"\ufeff# café\n{file.read_text()}", encoding="utf-8", newline="\r\n")
    (robot_directory / "empty.yml").touch()
    (robot_directory / "amcl.yaml").write_text("min_particles: 500\ntransform_tolerance: 1")
    with pytest.warns(apple.RobotWarning, match="min_vel_x in planner.yaml .* as text"):
        assert attrs.evolve(apple.read_robot(robot_directory), caveats=()) == expected_robot


def test_laser_scan_message_configures_lidar(robot_directory):
    (robot_directory / "scan.yaml").write_text(
        "header: {seq: 1}\nangle_min: 0.0\nangle_max: 6.26573\nangle_increment: 0.0174533\n"
        "range_min: 0.12\nrange_max: 3.5\nranges: [inf, 1.0, nan]\n---\n"
    )
    lidar = apple.read_robot(robot_directory).lidar
    assert (lidar.beams, lidar.min_range, lidar.max_range) == (360, 0.12, 3.5)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("base_local_planner: teb_local_planner/TebLocalPlannerROS", "TebLocalPlannerROS is not"),
        ("DWAPlannerROS: {max_vel_x: 1}", "DWAPlannerROS too"),
        ("base_global_planner: global_planner/GlobalPlanner", "GlobalPlanner is not"),
        ("TrajectoryPlannerROS: {holonomic_robot: true}", "holonomic_robot is true"),
        ("TrajectoryPlannerROS: {heading_scoring: on}", "heading_scoring is true"),
        ("TrajectoryPlannerROS: {meter_scoring: false}", "meter_scoring is off"),
        ("TrajectoryPlannerROS: {acc_lim_th: 1}", "Did you mean 'acc_lim_theta'"),
        ("TrajectoryPlannerROS: {vy_samples: 0}", "ignores it. Remove it."),
        ("TrajectoryPlannerROS: {acc_lim_x: 50}", "taken as 20"),
        ("sim_time: 3\nplanner_patience: 1", "sim_time in more.yaml is not where"),
        ("local_costmap: {footprint_padding: 0.2}", "differ in padding"),
        ("local_costmap: {rolling_window: false}", "rolling_window"),
        ("obstacles: {observation_sources: laser depth}", "depth (PointCloud) is not"),
        ("recovery_behaviors: [{name: back, type: a/B}]", "recovery_behaviors (back)"),
        ("global_costmap: {plugins: [{name: people, type: 'a::B'}]}", "people (a::B) is not"),
    ],
)
def test_unsimulated_setting_adds_caveat(read_with_overrides, text, expected_message):
    (caveat,) = read_with_overrides(text).caveats
    assert expected_message in caveat


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("TrajectoryPlannerROS: {max_vel_x: 0.3}", "differs between .*planner.yaml, line 4"),
        ("TrajectoryPlannerROS:\n  sim_time: 1,5", "line 2: .*sim_time must be in numbers"),
        ("TrajectoryPlannerROS: {sim_time: .nan}", "must be in numbers"),
        ("TrajectoryPlannerROS: {sim_time: !radians 9**9**9}", "must be in numbers"),
        ("TrajectoryPlannerROS: {sim_time: !!python/object/apply:os.getpid []}", "in numbers"),
        ("TrajectoryPlannerROS: {dwa: 1}", "true or false"),
        ("local_costmap: {footprint: '[[0, 1], [1, 0]'}", "3 to 200 corners"),
        ("local_costmap: {plugins: [inflation]}", "needs a name and a type"),
        ("a: [1,\nb: }", "line 2 is not valid YAML"),
        ("controller_server: {ros__parameters: {a: 1}}", "ROS 2"),
        ("a: &a [*a]", "aliases counted"),
    ],
)
def test_invalid_file_error_names_file_and_cause(robot_directory, text, expected_message):
    (robot_directory / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=expected_message) as raised:
        apple.read_robot(robot_directory)
    assert "bad.yaml" in str(raised.value)


def test_directory_without_costmap_or_sensor_raises_input_error(robot_directory):
    with pytest.raises(InputError, match=f"no costmap.*such as {robot_directory}"):
        apple.read_robot(robot_directory.parent)
    (robot_directory / "costmap_common.yaml").unlink()
    with pytest.raises(InputError, match=r"rôbot: .*blind"):
        apple.read_robot(robot_directory)


@hypothesis.given(st.text("ab:/-[]{},&*!<|>?'\n 1.e", max_size=30))
def test_arbitrary_text_parses_or_raises_input_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(text)
    try:
        assert all(key and setting.line for key, setting in read_settings(path).items())
    except InputError as error:
        assert "any.yaml" in str(error)
