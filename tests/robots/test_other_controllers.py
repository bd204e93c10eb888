"""Robots whose controller is not simulated: their limits, and the refusal to simulate them."""

from pathlib import Path

import attrs
import hypothesis
import pytest
from hypothesis import strategies as st

import apple
from apple import InputError
from apple.robots.ros1.reader import parse_robot_files
from apple.robots.ros1.rosparam import read_settings
from apple.robots.serialization import deserialize_robot, flatten_robot, serialize_robot

SUBSTITUTE = ("--controller", "trajectory_planner")
SHORT_EVALUATION = ("--runs", 1, "--split", "challenge", "-p", "Rules.time_limit = 1")


@pytest.fixture
def configure(robot_directory):
    """Return a function that replaces the robot's controller file, and returns its directory."""

    def write_controller_file(text):
        (robot_directory / "planner.yaml").write_text(text)
        return robot_directory

    return write_controller_file


def write_and_read_tuned(path, values, robot):
    apple.write_tuned(path, values, robot)
    settings = read_settings(path).items()
    return {key[1]: x.value for key, x in settings if key[0] == "TrajectoryPlannerROS"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DWAPlannerROS: {max_vel_x: 0.5, min_vel_x: 0.0}", (0.5, 1.0, 2.5, 3.2, 0)),
        ("DWAPlannerROS: {max_vel_x: 1.2, min_vel_x: -0.05}", (0.55, 1.0, 2.5, 3.2, -0.05)),
        ("DWAPlannerROS: {max_vel_x: 0.4, max_rot_vel: 4, acc_lim_th: 9}", (0.4, 1.0, 2.5, 3.2, 0)),
        ("base_local_planner: dwa_local_planner/DWAPlannerROS", (0.55, 1.0, 2.5, 3.2, 0)),
        (
            "TebLocalPlannerROS: {max_vel_x: 0.4, max_vel_x_backwards: 0.02}",
            (0.4, 0.3, 0.5, 0.5, -0.02),
        ),
        ("TebLocalPlannerROS: {max_vel_x: 0.05}", (0.05, 0.3, 0.5, 0.5, -0.05)),
        ("EBandPlannerROS: {max_vel_lin: 0.3, max_acceleration: 0.2}", (0.3, 1.0, 0.2, 1.5, 0)),
        (
            "base_local_planner: nav_core_adapter::LocalPlannerAdapter\n"
            "LocalPlannerAdapter: {planner_name: 'dwb_local_planner::DWBLocalPlanner'}\n"
            "DWBLocalPlanner: {max_vel_x: 0.25, max_vel_theta: 0.5, max_speed_xy: -1}",
            (0.25, 0.5, 0.5, 0.5, 0),
        ),
        (
            "base_local_planner: mpc_local_planner/MpcLocalPlannerROS\n"
            "MpcLocalPlannerROS: {robot: {unicycle: {max_vel_x: 0.15, max_vel_theta: 0.6}}}",
            (0.15, 0.6, 0.5, 0.5, 0),
        ),
    ],
)
def test_tuned_file_stays_within_the_real_controllers_limits(configure, tmp_path, text, expected):
    robot = parse_robot_files([configure(text)], "trajectory_planner")
    names = ("max_vel_x", "max_vel_theta", "acc_lim_x", "acc_lim_theta", "escape_vel")
    excessive = dict(zip(names, (2, 3, 10, 20, -0.5), strict=True))
    excessive |= {"min_vel_x": 2, "min_in_place_vel_theta": 3}
    for values in (excessive, {"sim_time": 1.0}):
        written = write_and_read_tuned(tmp_path / "tuned.yaml", values, robot)
        assert tuple(written[name] for name in names) == expected
        assert written["min_vel_x"] <= expected[0]
        assert written["min_in_place_vel_theta"] <= expected[1] == -written["min_vel_theta"]


@pytest.mark.parametrize(
    ("case", "speed", "turn_rate"),
    [
        ("adapter_speed_limit", 0.2, 0.5),
        ("dwa_default_speed_limit", 0.55, 1),
        ("dwa_renamed_limit", 0.4, 1),
    ],
)
def test_input_cases_give_the_real_limits(shared, case, speed, turn_rate):
    robot = parse_robot_files([shared / "input_cases" / case])
    assert (robot.wheels.max_speed, robot.wheels.max_turn_rate) == (speed, turn_rate)
    assert any("max_rot_vel" in caveat for caveat in robot.caveats) == ("renamed" in case)


def test_assumed_limits_and_holonomic_base_are_caveats(configure):
    caveats = parse_robot_files([configure("MyPlanner: {max_vel_x: 1, max_vel_y: 0.1}")]).caveats
    assert any("no turn rate limit" in caveat and "0.3 is assumed" in caveat for caveat in caveats)
    assert any("holonomic" in caveat for caveat in caveats)


@hypothesis.given(st.floats(0.01, 0.2), st.floats(0.01, 1.2), st.floats(-2, 2), st.floats(0, 20))
def test_tuned_file_stays_within_lowered_wheel_limits(
    tmp_path_factory, speed, turn_rate, escape, top
):
    wheels = apple.Wheels(max_speed=speed, max_turn_rate=turn_rate)
    robot = apple.Robot(source="any", wheels=wheels)
    values = {"escape_vel": escape, "max_vel_x": top}
    written = write_and_read_tuned(tmp_path_factory.getbasetemp() / "limits.yaml", values, robot)
    for spec in robot.planner.get_parameter_specs():
        if spec.role.endswith("speed"):
            assert abs(written[spec.name]) <= (speed if spec.role == "linear_speed" else turn_rate)


def test_python_simulation_refuses_an_unsimulated_controller(configure, worlds, tmp_path):
    directory = configure("TebLocalPlannerROS: {max_vel_x: 0.4}")
    with pytest.warns(apple.RobotWarning, match="TebLocalPlannerROS is not simulated"):
        robot = apple.read_robot(directory)
    for simulate in (
        lambda: apple.Simulator(worlds, robot=robot),
        lambda: apple.JackalVectorEnv(1, worlds, robot=robot),
        lambda: apple.evaluate({"default": apple.FixedPolicy()}, worlds, 1, robot=robot),
        lambda: apple.Simulator(worlds, robot=deserialize_robot(serialize_robot(robot))),
    ):
        with pytest.raises(
            InputError, match=r"TebLocalPlannerROS.*--controller trajectory_planner"
        ):
            simulate()
    with pytest.warns(apple.RobotWarning, match="replaces the robot's controller, TebLocal"):
        apple.write_tuned(tmp_path / "tuned.yaml", {"sim_time": 1}, robot)
    substitute = parse_robot_files([directory], "trajectory_planner")
    assert apple.Simulator(worlds, robot=substitute).robot.planner.max_vel_x == 0.4


@pytest.mark.parametrize(
    "command", [("train", "tune"), ("evaluate", "default"), ("demo",), ("teach", "--no-browser")]
)
def test_commands_refuse_an_unsimulated_controller(cli, configure, command):
    code, output = cli(*command, "--robot", configure("DWAPlannerROS: {max_vel_x: 0.4}"))
    assert code == 1
    assert "DWAPlannerROS, is not simulated" in output
    assert not [path for path in Path().glob("runs/**/*") if path.is_file()]


def test_run_remembers_the_substitute(cli, configure):
    directory = configure("DWAPlannerROS: {max_vel_x: 0.4}")
    train = ("train", "recommended", "--out", "run", "-p", "Experiment.robots = 2")
    assert cli(*train, "--signals", 4, "--robot", directory, *SUBSTITUTE)[0] == 0
    assert cli(*train, "--signals", 8, "--robot", directory, "--resume")[0] == 0
    code, output = cli("evaluate", "run", *SHORT_EVALUATION)
    assert code == 0
    assert "The controller DWAPlannerROS is not simulated" in output
    code, output = cli("evaluate", "run", "--controller", "dwa")
    assert code == 1
    assert "Unknown controller 'dwa'" in output


def test_yaml_values_belong_to_their_controllers_namespace(tmp_path, worlds):
    path = tmp_path / "values.yaml"
    path.write_text("DWAPlannerROS: {path_distance_bias: 32.0, max_vel_x: 0.3}")
    policy = apple.load_policy(path)
    assert policy.controller == "DWAPlannerROS"
    with pytest.raises(InputError, match="DWAPlannerROS"):
        apple.evaluate({"dwa": policy}, worlds, 1)
    path.write_text("DWAPlannerROS: {sim_time: 1}\nTrajectoryPlannerROS: {max_vel_x: 1}")
    with pytest.raises(InputError, match="DWAPlannerROS and TrajectoryPlannerROS"):
        apple.load_policy(path)


def test_unknown_parameter_name_raises_input_error(robot_directory, tmp_path):
    robot = apple.read_robot(robot_directory)
    with pytest.raises(InputError, match="Did you mean 'max_vel_x'"):
        apple.fit_space(apple.ParameterSpace({"max_vel_xx": (0, 1)}), robot)
    with pytest.raises(InputError, match="Did you mean 'max_vel_x'"):
        apple.write_tuned(tmp_path / "tuned.yaml", {"max_vel_xx": 1}, robot)


@pytest.mark.parametrize("key", ["Laser.beams", "Lidar.beam_count", "beams"])
def test_unknown_stored_key_raises_input_error(key):
    with pytest.raises(InputError, match=f"Unknown robot setting '{key}'"):
        deserialize_robot({key: 90})


def test_stored_keys_cover_every_field():
    robot = apple.Robot()
    values = attrs.asdict(robot, recurse=False)
    expected = {f"Robot.{name}" for name, value in values.items() if not attrs.has(type(value))}
    for part in filter(lambda value: attrs.has(type(value)), values.values()):
        expected |= {f"{type(part).__name__}.{field.name}" for field in attrs.fields(type(part))}
    assert set(flatten_robot(robot)) == expected


def test_user_bounds_equal_to_a_presets_are_not_refitted(robot_directory):
    bounds = apple.ParameterSpace().bounds
    bindings = [f"Robot.files = {str(robot_directory)!r}", f"ParameterSpace.bounds = {bounds!r}"]
    with pytest.raises(InputError, match=r"max_vel_x to 2, past the robot's 0.2"):
        apple.load_config("paper_continuous", bindings).experiment()
    bindings += ["Wheels.max_speed = 2.5", "Wheels.max_turn_rate = 4"]
    assert apple.load_config("paper_continuous", bindings).experiment().space.bounds == bounds


def test_bound_planner_frequency_is_never_overridden(robot_directory, tmp_path):
    (tmp_path / "rate.gin").write_text("MoveBase.planner_frequency = 5")
    robot_binding = f"Robot.files = {str(robot_directory)!r}"
    for binding in ("MoveBase.planner_frequency = 5", f"include {str(tmp_path / 'rate.gin')!r}"):
        config = apple.load_config("tune", [robot_binding, binding])
        experiment = apple.Config(config.text).experiment()  # As a study's worker receives it.
        assert experiment.training_robot.move_base.planner_frequency == 5
        with pytest.raises(InputError, match="--rates fast would replace"):
            config.bind("Experiment.rates = 'fast'").experiment()
