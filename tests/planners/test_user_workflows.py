"""A user's controller gets every learner, stored runs, evaluation and studies."""

import dataclasses
import json
from pathlib import Path

import gin
import numpy as np
import pytest

import apple
from apple.files import read_csv
from apple.robots.stored_controller import deserialize_controller, serialize_controller
from tests.planners.pursuit import Pursuit

ROOT = Path(__file__).parents[2]
CONTROLLER_BINDINGS = [
    "import tests.planners.pursuit",
    "Robot.planner = @Pursuit()",
    "Pursuit.lookahead_index = 20",
]
SMALL_BINDINGS = ["Experiment.robots = 4", "StateEncoder.pool = 60"]
SEARCH_BINDINGS = [
    "BestFixedLearner.population = 4",
    "BestFixedLearner.worlds = 1",
    "Rules.time_limit = 4.0",
]


def format_options(bindings):
    return [item for binding in bindings for item in ("-p", binding)]


@pytest.mark.parametrize("preset", apple.presets())
def test_every_preset_trains_and_evaluates_the_controller(preset, cli, worlds):
    bindings = CONTROLLER_BINDINGS + SMALL_BINDINGS
    if preset in ("best_fixed", "tune"):
        bindings += SEARCH_BINDINGS
    arguments = ("train", preset, "--signals", 300, "--out", "run", *format_options(bindings))
    exit_code, output = cli(*arguments)
    assert exit_code == 0, output
    policy = apple.load_policy("run")
    assert policy.controller == "Pursuit"
    assert policy.space.bounds == {"speed": (0.1, 1.5), "gain": (0.5, 4.0)}
    assert policy.robot.planner.lookahead_index == 20
    results = apple.evaluate({"trained": policy}, worlds[:1], runs=1)
    assert results == apple.evaluate({"trained": policy}, worlds[:1], runs=1, robot=policy.robot)


def test_tuned_controller_resumes_and_evaluates_in_other_processes(spawn, tmp_path, monkeypatch):
    def run_command(*arguments):
        process = spawn(*arguments, env={"PYTHONPATH": f"{ROOT}:{ROOT / 'tests/planners'}"})
        _, error_output = process.communicate()
        assert process.returncode == 0, error_output

    monkeypatch.chdir(tmp_path)
    # Unbound arguments reach the constructor as defaults first, then from the run's config.gin.
    options = format_options(["import pursuit", "Robot.planner = @Pursuit()", *SEARCH_BINDINGS])
    run_command("train", "tune", "--signals", 400, "--out", "run", *options)
    run_command("train", "tune", "--signals", 800, "--out", "run", "--resume", *options)
    run_command("evaluate", "run", "run/parameters.yaml", "default", "--runs", 1, "--out", "out")
    times = {}
    for row in read_csv(Path("out/episodes.csv")):
        times.setdefault(row["policy"], []).append(row["time"])
    assert times["run"] == times["parameters"] != times["default"]


def test_study_runs_the_controller_in_worker_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    study_bindings = ["Study.runs = 1", "Experiment.signals = 400", "best_fixed/Grid.seeds = 2"]
    config = tmp_path / "study.gin"
    config.write_text("\n".join([*CONTROLLER_BINDINGS, *SEARCH_BINDINGS, *study_bindings]))
    assert not apple.run_study(config, tmp_path / "out", jobs=2).failed
    paths = list(tmp_path.glob("out/cells/*/policy.json"))
    assert [json.loads(path.read_text())["controller"] for path in paths] == ["Pursuit"] * 2


def test_robot_from_python_trains_and_round_trips(worlds, tmp_path):
    robot = apple.Robot(planner=Pursuit(np.int64(12)))
    apple.train(apple.AppleLearner(apple.JackalVectorEnv(2, worlds, robot=robot)), 20, tmp_path)
    assert apple.load_policy(tmp_path).robot.planner.lookahead_index == 12


@pytest.mark.parametrize(
    ("options", "name"), [({}, "max_vel_x"), ({"planner": Pursuit()}, "speed")]
)
def test_tuned_file_stays_within_the_wheels_of_a_robot_from_python(options, name, tmp_path):
    robot = apple.Robot(wheels=apple.Wheels(max_speed=0.2), **options)
    apple.write_tuned(tmp_path / "tuned.yaml", {name: 1.0}, robot)
    assert f"  {name}: 0.2\n" in (tmp_path / "tuned.yaml").read_text()


@gin.configurable
class ConfigurablePursuit(Pursuit):
    def __init__(self, lookahead_distance=0.6):
        super().__init__(round(lookahead_distance / 0.025))


@dataclasses.dataclass
class DataclassPursuit(Pursuit):
    lookahead_index: int = 24


def rebuild_controller(controller):
    return deserialize_controller(json.loads(json.dumps(serialize_controller(controller))))


def test_stored_arguments_do_not_depend_on_their_spelling():
    controllers = [Pursuit(), Pursuit(24), Pursuit(lookahead_index=24)]
    assert len({json.dumps(serialize_controller(controller)) for controller in controllers}) == 1


def test_injected_and_generated_constructor_arguments_are_stored():
    with apple.load_config(
        "paper_discrete", ["ConfigurablePursuit.lookahead_distance = 0.25"]
    ).applied():
        controller = ConfigurablePursuit()
    assert rebuild_controller(controller).lookahead_index == 10
    assert rebuild_controller(DataclassPursuit(7)) == DataclassPursuit(7)


def test_argument_assigned_after_construction_is_never_replaced_silently(worlds):
    controller = Pursuit()
    controller.lookahead_index = 5
    robot = apple.Robot(planner=rebuild_controller(controller))
    with pytest.raises(apple.InputError, match="does not restore the stored lookahead_index"):
        apple.Simulator(worlds, robot=robot)
