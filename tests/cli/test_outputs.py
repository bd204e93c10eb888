"""Output directories are exclusive and never overwritten; runs record their training setup."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import apple
from apple.cli.directories import create_unused_directory
from apple.files import read_csv
from apple.methods.training.loop import train
from apple.teach.opening import open_lesson

SHORT_EVALUATION = ("--runs", 1, "-p", "Rules.time_limit = 1")
TRAIN_COMMAND = ("train", "paper_discrete", "-p", "Experiment.robots = 2")
WORLD_SDF = """<sdf version="1.6"><world name="default"><model name="post"><static>1</static>
<pose>0 4.5 0 0 0 0</pose><link name="link"><collision name="collision"><geometry>
<cylinder><radius>0.075</radius><length>1</length></cylinder>
</geometry></collision></link></model></world></sdf>"""


def test_default_directories_are_distinct(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(4) as executor:
        assert len(set(executor.map(create_unused_directory, ["evaluation"] * 8))) == 8


@pytest.mark.parametrize(
    "arguments", ["evaluate missing", "evaluate missing --out a/b", "demo --rates slow"]
)
def test_invalid_input_leaves_no_directory(cli, arguments):
    assert cli(*arguments.split())[0] == 1
    assert not list(Path().iterdir())


def test_evaluate_keeps_existing_results(cli):
    assert cli("evaluate", "default", "--out", "out", *SHORT_EVALUATION)[0] == 0
    exit_code, output = cli("evaluate", "random", "--out", "out", *SHORT_EVALUATION)
    assert (exit_code, "already contains episodes.csv" in output) == (1, True)
    assert {row["policy"] for row in read_csv(Path("out/episodes.csv"))} == {"default"}


@pytest.mark.parametrize("file_name", ["episodes.csv", "report.html"])
def test_demo_rejects_existing_results_before_training(cli, file_name):
    existing_path = Path("out", file_name)
    existing_path.parent.mkdir()
    existing_path.write_text("results")
    exit_code, output = cli("demo", "--out", "out", "--signals", 4, *SHORT_EVALUATION)
    assert (exit_code, f"already contains {file_name}" in output) == (1, True)
    assert list(Path("out").iterdir()) == [existing_path]
    assert existing_path.read_text() == "results"


def test_run_name_need_not_be_utf8(cli):
    name = os.fsdecode(b"r\xe9n")
    assert cli(*TRAIN_COMMAND, "--signals", 4, "--out", name)[0] == 0
    exit_code, output = cli(*TRAIN_COMMAND, "--signals", 6, "--out", name, "--resume")
    assert exit_code == 0, output
    exit_code, output = cli("evaluate", name, "--out", f"{name}/out", *SHORT_EVALUATION)
    assert (exit_code, "Warning" in output) == (0, False)
    assert read_csv(Path(name, "out/episodes.csv"))[0]["policy"] == r"r\xe9n"


def test_resume_below_signal_count_keeps_config(cli):
    cli(*TRAIN_COMMAND, "--signals", 8, "--out", "run")
    expected_config = apple.Run("run").config
    exit_code, output = cli(*TRAIN_COMMAND, "--signals", 4, "--out", "run", "--resume")
    assert (exit_code, "at 8 signals" in output) == (1, True)
    assert apple.Run("run").config == expected_config


def test_run_reports_its_worlds(cli):
    Path("post.world").write_text(WORLD_SDF)
    cli(*TRAIN_COMMAND, "--signals", 4, "--out", "run", "--worlds", "post.world")
    assert "post.world" in cli(*TRAIN_COMMAND, "--signals", 6, "--out", "run", "--resume")[1]
    assert "trained on other worlds" in cli("evaluate", "run", *SHORT_EVALUATION)[1]
    assert "Warning" not in cli("evaluate", "run", "--worlds", "post.world", *SHORT_EVALUATION)[1]


def test_session_saves_its_robot_and_controller(tmp_path):
    with open_lesson("half_hour", tmp_path, ["Lidar.beams = 360"]) as (lesson, run):
        lesson.advance = lambda budget: setattr(lesson, "signals", budget)
        train(lesson, 1, run)
    policy = apple.load_policy(tmp_path)
    assert (policy.robot.lidar.beams, policy.controller) == (360, "TrajectoryPlannerROS")


def test_format_1_session_is_evaluated_on_its_configured_robot(cli, shared):
    directory = shutil.copytree(shared / "format_v1" / "teach", Path("session"))
    with (directory / "config.gin").open("a") as config_file:
        config_file.write("\nLidar.beams = 360\n")
    exit_code, output = cli(
        "evaluate", directory, "--out", "out", *SHORT_EVALUATION, "-p", "Lidar.beams = 720"
    )
    assert (exit_code, "in Lidar.beams." in output) == (0, True), output
    with open_lesson("half_hour", directory, resume=True) as (lesson, run):
        lesson.advance = lambda budget: setattr(lesson, "signals", budget)
        train(lesson, 10_000, run)
    assert apple.load_policy(directory).robot.lidar.beams == 360


def test_warm_start_for_other_robot_leaves_no_run(cli, shared):
    robot_directory = shared / "user_files" / "jackal"
    exit_code, output = cli("teach", "--from", "pretrained", "--robot", robot_directory)
    assert (exit_code, "Jackal" in output, "Drop --from" in output) == (1, True, True), output
    assert not Path("runs").exists()
