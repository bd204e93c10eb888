"""A run records its setup, and resuming never overwrites or invalidates its results."""

import json
import shutil

import numpy as np
import pytest

import apple
from apple import InputError
from apple.files import read_arrays, write_arrays


def create_learner(worlds, bounds=None, max_range=5.0, **options):
    space = apple.ParameterSpace(bounds or {"max_vel_x": (0.2, 2.0)})
    encoder = apple.StateEncoder(pool=20, max_range=max_range)
    env = apple.JackalVectorEnv(2, worlds, space=space, encoder=encoder, **options)
    return apple.AppleLearner(env)


def create_search(worlds):
    env = apple.JackalVectorEnv(4, worlds, rules=apple.Rules(time_limit=2))
    return apple.BestFixedLearner(env, population=4, worlds=1)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def run(worlds, tmp_path):
    apple.train(create_learner(worlds), 8, tmp_path)
    return apple.Run(tmp_path)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"bounds": {"inflation_radius": (0.05, 0.5)}}, "parameters"),
        ({"bounds": {"max_vel_x": (0.2, 1.0)}}, "space.bounds.max_vel_x"),
        ({"max_range": 2.0}, "encoder.max_range = 5.0, not 2.0"),
        ({"period": 0.5}, "period = 1.0, not 0.5"),
        ({"robot": apple.Robot(lidar=apple.Lidar(beams=90))}, "Lidar.beams"),
    ],
)
def test_resume_rejects_other_setup(worlds, run, options, expected_message):
    expected_files = read_files(run.folder)
    with pytest.raises(InputError, match=expected_message):
        apple.train(create_learner(worlds, **options), 12, run)
    assert read_files(run.folder) == expected_files


def test_resume_rejects_other_worlds(worlds, run):
    with pytest.raises(InputError, match="worlds"):
        apple.train(create_learner(worlds[:1]), 12, run)


@pytest.mark.parametrize("expected_message", ["no checkpoint", "later release", "at 8 signals"])
def test_resume_keeps_existing_results(worlds, run, expected_message):
    if expected_message == "no checkpoint":
        shutil.rmtree(run.folder / "checkpoint")
    if expected_message == "later release":
        (run.folder / "policy.json").write_text(json.dumps({"format": 99}))
    expected_files = read_files(run.folder)
    with pytest.raises(InputError, match=expected_message):
        apple.train(create_learner(worlds), 4, run)
    assert read_files(run.folder) == expected_files


def test_python_run_has_no_config(run, cli):
    assert not (run.folder / "config.gin").exists()
    assert (run.config, run.finished) == ("", True)
    assert "made from Python" in cli("train", "recommended", "--out", run.folder, "--resume")[1]


def test_policy_of_other_controller_is_rejected(worlds, run):
    class CustomPlanner(apple.SimulatedPlanner):
        controller_name = "CustomPlanner"

    learner = create_learner(worlds)
    fleet = learner.env.fleet
    fleet.planner = CustomPlanner(fleet.simulator, learner.env.space)
    with pytest.raises(InputError, match="TrajectoryPlannerROS, not CustomPlanner"):
        apple.train(learner, 12, run)
    apple.train(learner, 4, run.folder / "custom")
    with pytest.raises(InputError, match="CustomPlanner"):
        apple.evaluate({"custom": apple.load_policy(run.folder / "custom")}, worlds, 1)


def test_search_without_generation_saves_only_checkpoint(worlds, tmp_path):
    with pytest.raises(InputError, match="needs up to 12 signals: resume with --signals 16"):
        apple.train(create_search(worlds), 4, tmp_path)
    assert not [*tmp_path.glob("policy.*"), *tmp_path.glob("*.yaml")]
    assert apple.Run(tmp_path).finished is False
    apple.train(create_search(worlds), 16, apple.Run(tmp_path))
    assert (tmp_path / "parameters.yaml").read_text().startswith("# Tuned")
    assert apple.Run(tmp_path).finished


def test_interrupted_search_is_marked_unfinished(worlds, tmp_path, caplog):
    learner = create_search(worlds)
    advance = learner.advance

    def advance_until_interrupt(budget):
        if learner.signals >= 12:
            raise KeyboardInterrupt
        advance(budget)

    learner.advance = advance_until_interrupt
    with pytest.raises(KeyboardInterrupt):
        apple.train(learner, 100, tmp_path, checkpoint_seconds=0)
    text = (tmp_path / "parameters.yaml").read_text()
    assert text.startswith("# UNFINISHED") and "# Tuned" not in text
    assert apple.Run(tmp_path).finished is False
    apple.load_policy(tmp_path)
    assert "12 of 100 signals" in caplog.text


@pytest.mark.parametrize("name", ["recommended", "paper_discrete", "tune"])
def test_format_1_run_resumes_only_with_its_setup(cli, shared, worlds, tmp_path, name):
    directory = shutil.copytree(shared / "format_v1" / name, tmp_path / name)
    budget = int(apple.Run(directory).read_metrics()[-1]["signals"]) + 32
    with pytest.raises(InputError, match="was trained with"):
        apple.train(create_learner(worlds), budget, apple.Run(directory))
    code, output = cli("train", name, "--out", directory, "--resume", "--signals", budget)
    assert code == 0, output
    assert apple.Run(directory).details["signals"] == budget
    assert apple.load_policy(directory).controller == "TrajectoryPlannerROS"


def test_format_1_run_resumes_with_new_robot_keys(cli, shared, tmp_path):
    directory = shutil.copytree(shared / "format_v1" / "tune", tmp_path / "tune")
    budget = int(apple.Run(directory).read_metrics()[-1]["signals"]) + 32
    command = ("train", "tune", "--out", directory, "--resume", "--signals", budget, "-p")
    for binding in ("Robot.custom = True", "Robot.controller = 'trajectory_planner'"):
        code, output = cli(*command, binding)
        assert code == 0, output
    code, output = cli(*command, "Robot.custom = False")
    assert code == 1 and "was trained with" in output


def test_run_rejects_unknown_stored_key(run):
    path = run.folder / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"budgett": 8}))
    with pytest.raises(InputError, match=r"unknown key 'budgett' in run\.json"):
        apple.Run(run.folder)


def test_run_keeps_user_details(worlds, tmp_path):
    apple.train(create_learner(worlds), 4, apple.Run.create(tmp_path, operator="Ada"))
    assert apple.Run(tmp_path).details["operator"] == "Ada"


def test_release_run_with_user_details_opens_and_resumes(worlds, run):
    path = run.folder / "run.json"
    user_details = {"operator": "Ada", "robot": "the red one"}
    path.write_text(json.dumps({"format": 1, "method": "AppleLearner", **user_details}))
    assert user_details.items() <= apple.Run(run.folder).details.items()
    apple.train(create_learner(worlds), 12, apple.Run(run.folder))
    assert json.loads(path.read_text())["user_details"] == user_details


@pytest.mark.parametrize("pattern", ["learner.*", "steps-*"])
def test_checkpoint_rejects_unknown_stored_key(worlds, run, pattern):
    (path,) = (run.folder / "checkpoint").glob(pattern)
    arrays, metadata = read_arrays(path, 1)
    write_arrays(path, arrays | {"buffer:extra": np.zeros(1)}, 1, **metadata)
    with pytest.raises(InputError, match="unknown key 'buffer:extra'"):
        apple.train(create_learner(worlds), 12, run)
