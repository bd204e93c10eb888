import shutil
from pathlib import Path

import attrs
import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from PIL import Image

import apple
from apple import InputError
from apple.evaluation.comparison import compare_with_default
from apple.evaluation.studies.jobs import run_job
from apple.evaluation.studies.plan import plan_study
from apple.methods.training.preparation import build_training_setup
from apple.records import Episode
from apple.robots.limits import find_limit_violations
from apple.robots.ros1.rosparam import read_settings
from apple.runtime.client import ServerDescription
from apple.runtime.server_limits import ServerLimits

SHORT_EVALUATION_OPTIONS = ("--runs", 1, "--split", "all", "-p", "Rules.time_limit = 20")


def load_robot_config(robot_directory, *bindings, preset="recommended"):
    return apple.load_config(preset, [f"Robot.files = {str(robot_directory)!r}", *bindings])


@pytest.fixture
def map_path(tmp_path):
    """A map with a pillar, and a route that passes it."""
    cells = np.zeros((40, 70), np.uint8)
    cells[1:-1, 1:-1] = 254
    cells[26:30, 33:37] = 0
    Image.fromarray(cells).save(tmp_path / "room.pgm")
    (tmp_path / "room.yaml").write_text(
        "image: room.pgm\nresolution: 0.05\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\n"
        "free_thresh: 0.196\nstart: [0.7, 1.2, 0]\ngoal: [2.7, 1.2]\n"
    )
    return tmp_path / "room.yaml"


@pytest.mark.parametrize("preset", apple.presets())
def test_preset_bounds_are_within_safe_range_of_slow_robot(preset, robot_directory, worlds):
    experiment = build_training_setup(
        load_robot_config(robot_directory, preset=preset), worlds[:1]
    ).experiment
    specs = list(experiment.robot.get_parameter_specs().values())
    server = ServerDescription("planner", {spec.name: spec.bounds for spec in specs})
    robot_values = attrs.asdict(experiment.robot.planner)
    limits = ServerLimits(server, specs, robot_values, {}, apple.RosOptions())
    assert experiment.space.bounds["max_vel_x"][1] == 0.2
    assert experiment.space.bounds["sim_time"][1] * 0.2 > 8 * 0.05  # Rollouts can span 8 cells.
    for name, (low, high) in experiment.space.bounds.items():
        lower_bound, upper_bound = limits.get_safe_range(name)
        assert lower_bound <= low <= high <= upper_bound


@hypothesis.given(st.floats(0.05, 5), st.floats(0.1, 5), st.floats(0.05, 0.9))
def test_fit_space_respects_limits_of_arbitrary_robot(speed, turn_rate, radius):
    planner = apple.PlannerSettings(
        max_vel_x=speed, max_vel_theta=turn_rate, min_vel_x=0, escape_vel=0
    )
    robot = apple.Robot(
        source="any",
        planner=planner,
        wheels=apple.Wheels(max_speed=speed, max_turn_rate=turn_rate),
        move_base=apple.MoveBase(footprint=radius * np.array([[1, 0], [-1, 1], [-1, -1]])),
    )
    jackal_values = attrs.asdict(apple.PlannerSettings()).items()
    space = apple.fit_space(
        apple.ParameterSpace({k: sorted((x, 1.5 * x)) for k, x in jackal_values}), robot
    )
    assert not find_limit_violations(space, robot)
    for row in (space.low, space.high):
        apple.PlannerSettings(**space.to_dict(row))


def test_paper_library_is_scaled_with_fitted_space(robot_directory):
    robot = apple.read_robot(robot_directory)
    space = apple.fit_space(apple.ParameterSpace(), robot)
    default, *others = map(space.to_dict, apple.ParameterLibrary().to_array(space))
    assert default == {name: getattr(robot.planner, name) for name in space.names}
    assert 0.1 < min(x["max_vel_x"] for x in others) < 0.14 < 0.19 < others[2]["max_vel_x"]


def test_explicit_bindings_override_robot_files_unscaled(robot_directory, tmp_path):
    (tmp_path / "mine.gin").write_text(
        f"Lidar.beams = 90\nRobot.files = {robot_directory.name!r}", "utf-8"
    )

    def build_experiment(*bindings):
        return apple.load_config(tmp_path / "mine.gin", bindings).experiment()

    assert build_experiment(f"Robot.files = {str(robot_directory)!r}").robot.lidar.beams == 90
    assert build_experiment("Wheels.max_speed = 0.3").space.bounds["max_vel_x"][1] == 0.3
    bounds = {"max_vel_x": (0.1, 0.15), "sim_time": (1.0, 1.1)}
    assert build_experiment(f"ParameterSpace.bounds = {bounds}").space.bounds == bounds
    with pytest.raises(InputError, match=r"max_vel_x to 0.5, past the robot's 0.2"):
        build_experiment("ParameterSpace.bounds = {'max_vel_x': (0.1, 0.5)}")


def test_slow_robot_at_max_speed_gets_top_rating(robot_directory, map_path):
    robot = apple.read_robot(robot_directory)
    env = apple.JackalVectorEnv(1, apple.load_worlds(map_path), robot=robot)
    env.reset(seed=0)
    default_parameters = apple.ParameterLibrary().to_array(env.space)[:1]
    steps = []
    while not steps or not steps[-1].done[0]:
        env.begin(default_parameters)
        steps.append(env.finish())
    best = max(steps, key=lambda step: apple.Speed()(step)[0])
    slowest = attrs.evolve(best, velocity=np.array([[env.space.bounds["max_vel_x"][0], 0]]))
    assert [apple.SimulatedRater().rate(step, None)[0] for step in (best, slowest)] == [1, 0.5]
    assert 0.25 < steps[-1].status.score[0] < 0.5


@pytest.mark.parametrize("speed", [0.2, 0.5, 1.0])
def test_top_rating_requires_speed_near_robot_maximum(speed, robot_directory, worlds):
    experiment, learner, *_ = build_training_setup(
        load_robot_config(robot_directory, f"Wheels.max_speed = {speed}"), worlds[:1]
    )
    learner.env.reset(seed=0)
    learner.env.begin(np.tile(experiment.space.low, (experiment.robots, 1)))
    step = attrs.evolve(learner.env.finish(), bearing=np.zeros(2))
    step = attrs.evolve(step, velocity=np.array([[0.75 * speed, 0], [0.9 * speed, 0]]))
    assert learner.rater.rate(step, None).tolist() == [0.5, 1]


def test_angular_granularity_scales_with_max_turn_rate(robot_directory):
    space = (
        load_robot_config(robot_directory, "Wheels.max_speed = 0.5", "Wheels.max_turn_rate = 0.3")
        .experiment()
        .space
    )
    middle = space.to_dict((space.low + space.high) / 2)
    assert middle["min_in_place_vel_theta"] / middle["angular_sim_granularity"] > 4  # Steps.


@pytest.mark.parametrize(
    ("file_frequency", "rates", "training_frequency", "evaluation_frequency"),
    [(20, None, 1, 20), (20, "own", 20, 20), (5, "barn", 20, 20), (0, None, 0, 0)],
)
def test_planner_frequency_is_reduced_only_in_training(
    file_frequency, rates, training_frequency, evaluation_frequency, robot_directory, map_path
):
    planner = robot_directory / "planner.yaml"
    planner.write_text(
        planner.read_text().replace("frequency: 0.5", f"frequency: {file_frequency}")
    )
    experiment = load_robot_config(robot_directory, f"Experiment.rates = {rates!r}").experiment()
    env = experiment.make_env(apple.load_worlds(map_path))
    assert env.fleet.simulator.robot.move_base.planner_frequency == training_frequency
    assert experiment.effective_robot.move_base.planner_frequency == evaluation_frequency
    assert env.robot.move_base.planner_frequency == file_frequency  # The value that a run stores.


def test_run_stores_robot_and_tuned_yaml_overrides_robot_files(cli, robot_directory, map_path):
    train_arguments = (
        "train",
        "best_fixed",
        "--worlds",
        map_path,
        "--out",
        "run",
        "-p",
        "Experiment.robots=2",
    )
    train_arguments += ("-p", "BestFixedLearner.population=4", "-p", "BestFixedLearner.worlds=1")
    exit_code, output = cli(*train_arguments, "--robot", robot_directory, "--signals", 400)
    assert exit_code == 0
    assert "0.25 x 0.24 m" in output
    moved_directory = Path(shutil.move(robot_directory, "moved"))
    assert cli(*train_arguments, "--resume", "--signals", 404)[0] == 0
    shutil.copy("run/parameters.yaml", "tuned.yaml")
    for policy in ("run", "tuned.yaml"):
        exit_code, output = cli(
            "evaluate",
            "default",
            policy,
            "--worlds",
            map_path,
            *SHORT_EVALUATION_OPTIONS,
            "--out",
            "out",
        )
        assert (exit_code, "Robot: mon rôbot" in output, "Warning" in output) == (0, True, False)
        assert "Before and after" in Path("out/report.html").read_text("utf-8")
        shutil.rmtree("out")

    assert cli("export", "run", "--out", "export")[0] == 0
    assert Path("export/move_base.yaml").read_text() == Path("tuned.yaml").read_text()
    values = apple.load_policy("run").fixed_values
    written = read_settings(Path("tuned.yaml"))
    assert (
        written["global_costmap", "cushion", "inflation_radius"].value == values["inflation_radius"]
    )
    before = apple.read_robot(moved_directory)
    shutil.copy("tuned.yaml", moved_directory / "a.yaml")
    after = apple.read_robot(moved_directory)
    assert after.planner == attrs.evolve(
        before.planner, **values, min_vel_theta=-values["max_vel_theta"]
    )
    assert (after.move_base, after.caveats) == (before.move_base, ())

    exit_code, output = cli(*train_arguments, "--resume", "--robot", moved_directory)
    assert (exit_code, "was trained with" in output) == (1, True)


def test_write_tuned_formats_small_floats_without_exponent(robot_directory, tmp_path):
    apple.write_tuned(
        tmp_path / "a.yaml", {"occdist_scale": 1e-5}, apple.read_robot(robot_directory)
    )
    assert read_settings(tmp_path / "a.yaml")["TrajectoryPlannerROS", "occdist_scale"].value == 1e-5


def test_policy_for_other_robot_warns_and_is_clamped(robot_directory, map_path):
    robot = apple.read_robot(robot_directory)
    worlds = apple.load_worlds(map_path)
    fast = apple.FixedPolicy({"max_vel_x": 2.0})
    fast.robot = apple.Robot()
    policies = {"default": apple.FixedPolicy(), "fast": fast}
    with pytest.warns(apple.RobotWarning) as caught_warnings:
        results = apple.evaluate(policies, worlds, 1, robot=robot)
    assert "fast was made for another robot (the built-in Jackal)" in str(
        caught_warnings[0].message
    )
    assert "max_vel_x to 2, past the robot's 0.2" in str(caught_warnings[1].message)
    assert results.column("fast", "time") == results.column("default", "time")


def test_study_job_runs_without_robot_files(robot_directory, map_path):
    bindings = [f"Robot.files = {str(robot_directory)!r}", f"Experiment.worlds = {str(map_path)!r}"]
    bindings += ["a/Grid.config = 'best_fixed'", "Study.runs = 1", "Experiment.signals = 400"]
    bindings += ["BestFixedLearner.population = 4", "BestFixedLearner.worlds = 1"]
    job = plan_study(apple.Config().bind(*bindings))[-1].create_job({})
    shutil.rmtree(robot_directory)
    assert b"cushion" in run_job(job, 1)["parameters.yaml"]


def test_gains_are_paired_by_world_and_penalize_failures():
    times = {"default": [10, 20, 30, 40], "better": [9, 18.9, 29, 39], "colliding": [9, 19, 29, 1]}
    episodes = tuple(
        Episode(name, str(world), 0, "collided" if time == 1 else "succeeded", time, 0)
        for name, row in times.items()
        for world, time in enumerate(row)
    )
    better, colliding = compare_with_default(apple.Results(episodes, 100.0)).values()
    assert (better.is_significant, colliding.is_significant) == (True, False)
    assert colliding.policy_time == 39.25
    assert (colliding.baseline_collision_count, colliding.policy_collision_count) == (0, 1)
    assert "significantly faster" in str(better)
    assert "MORE" in str(colliding)
