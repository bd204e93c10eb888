import hashlib
import json
import runpy
import signal
import sys
import time
from pathlib import Path

import pytest

import apple
from apple.files import read_csv

SMALL_LEARNER = ("-p", "Experiment.robots = 4", "-p", "AppleLearner.batch_size = 16")
SHORT_EVALUATION = ("--runs", 1, "-p", "Rules.time_limit = 2")


def hash_policy(run_directory):
    return hashlib.sha256(Path(run_directory, "policy.safetensors").read_bytes()).hexdigest()


@pytest.mark.parametrize("preset", apple.presets())
def test_every_preset_builds(preset, worlds):
    config = apple.load_config(preset)
    with config.applied():
        experiment = config.build("Experiment")
        assert isinstance(experiment.make_learner(experiment.make_env(worlds)), apple.Learner)


def test_train_then_evaluate(cli):
    options = ("--signals", "1e2", "--seed", 3, "--out", "=my rün", "--tensorboard", *SMALL_LEARNER)
    assert cli("train", "paper_discrete", *options)[0] == 0
    run_directory = Path("=my rün")
    assert (
        json.loads((run_directory / "run.json").read_text())["versions"]["apple-nav"]
        == apple.__version__
    )
    assert {"Experiment.seed = 3", "Lidar.beams = 720"} <= set(
        apple.Run(run_directory).config.splitlines()
    )
    assert read_csv(run_directory / "metrics.csv")[-1]["signals"] == "100"
    assert list(run_directory.glob("tensorboard/events*"))

    Path("slow.yaml").write_text("max_vel_x: 0.2")
    exit_code, output = cli(
        "evaluate",
        run_directory,
        "default",
        "random",
        "slow.yaml",
        "--out",
        "out",
        *SHORT_EVALUATION,
    )
    rows = read_csv(Path("out/episodes.csv"))
    assert (exit_code, len(rows)) == (0, 200)
    assert rows[1] == {
        "policy": "'=my rün",
        "world": "8",
        "run": "0",
        "outcome": "timeout",
        "time": "2.0",
        "score": "0.0",
    }
    assert "<svg" in Path("out/report.html").read_text()
    assert "out/report.html" in output

    original_hash = hash_policy(run_directory)
    assert "already holds a run" in cli("train", "paper_discrete", "--out", run_directory)[1]
    assert (
        "Experiment.seed = 3, not 4"
        in cli("train", "paper_discrete", "--out", run_directory, "--resume", "--seed", 4)[1]
    )
    assert hash_policy(run_directory) == original_hash

    assert cli("train", run_directory / "config.gin", "--out", "again")[0] == 0
    assert hash_policy("again") == original_hash


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_training_resumes_after_signal(cli, spawn, stop_signal):
    process = spawn(
        "train", "paper_continuous", "--signals", 100_000, "--out", "run", *SMALL_LEARNER
    )
    try:
        while not Path(
            "run/policy.json" if stop_signal == signal.SIGKILL else "run/metrics.csv"
        ).exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        assert "Another process" in cli("train", "paper_continuous", "--out", "run", "--resume")[1]
    finally:
        process.send_signal(stop_signal)
    stderr = process.communicate()[1]
    assert "Traceback" not in stderr
    assert stop_signal == signal.SIGKILL or (process.returncode == 130 and "--resume" in stderr)

    learner = apple.AppleLearner(apple.JackalVectorEnv(4))
    apple.methods.training.checkpoint.Checkpoint(Path("run/checkpoint")).load(learner)
    assert learner.signals > 0
    options = ("--out", "run", "--resume", "--signals", learner.signals + 8)
    assert cli("train", "paper_continuous", *options)[0] == 0
    rows = apple.Run("run").read_metrics()
    assert rows[-1]["signals"] == learner.signals + 8
    assert rows[-1]["episodes"] <= 2 or len(rows) == 1


def test_demo_writes_report_to_unused_directory(cli):
    Path("runs/demo").mkdir(parents=True)
    assert cli("demo", "--signals", 40, *SHORT_EVALUATION, *SMALL_LEARNER)[0] == 0
    assert {row["policy"] for row in read_csv(Path("runs/demo-2/episodes.csv"))} == {
        "default",
        "random",
        "apple",
    }


def test_experiment_script_trains_default_preset(cli, monkeypatch, pytestconfig):
    monkeypatch.setattr(sys, "argv", ["train_apple.py", "--signals", "8", *SMALL_LEARNER])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(
            str(pytestconfig.rootpath / "experiments/train_apple.py"), run_name="__main__"
        )
    assert apple.load_policy("runs/paper_continuous").kind == "squashed"


def test_evaluate_uses_training_robot(cli):
    slow_robot = ("-p", "Wheels.max_speed = 0.01")
    cli("train", "paper_continuous", "--signals", 8, "--out", "run", *slow_robot, *SMALL_LEARNER)
    cli(
        "evaluate",
        "run",
        "default",
        "--out",
        "out",
        *SHORT_EVALUATION,
        "-p",
        "Rules.goal_radius = 9.7",
    )
    assert {row["outcome"] for row in read_csv(Path("out/episodes.csv"))} == {"timeout"}


def test_config_accepts_bom_crlf_macros_and_blocks(tmp_path):
    text = "\ufeff# réglages\ninclude 'apple/configs/paper_discrete.gin'\n"
    text += "N = 1e3\nExperiment.signals = %N\nLidar:\n  beams = 90\n"
    (tmp_path / "mine.gin").write_text(text, encoding="utf-8", newline="\r\n")
    experiment = apple.load_config(tmp_path / "mine.gin").experiment()
    assert (experiment.signals, experiment.robot.lidar.beams) == (1000, 90)


@pytest.mark.parametrize(
    ("binding", "expected_message"),
    [
        ("FeedbackDiscretiser.levels = 5", "Did you mean 'FeedbackDiscretizer'"),
        ("FeedbackDiscretizer.level = 5", "Did you mean 'levels'"),
        ("tain/FeedbackDiscretizer.levels = 5", "no effect"),
        ("LibraryPolicy.first_epsilon = 0.5", "no effect"),
        ("LEVLES = 5", "no effect"),
        ("FeedbackDiscretizer.levels = %LEVLES", "%LEVLES is not defined"),
        ("FeedbackDiscretizer.levels = 'three'", "must be a finite number"),
        ("FeedbackDiscretizer.levels = 1", "between 2"),
        ("Lidar.max_range = nan", "finite number"),
        ("Lidar.max_range = 1e999", "finite number"),
        ("Lidar.beams 5", "Cannot parse"),
        ("AppleLearner.policy = @LibaryPolicy", "Did you mean 'LibraryPolicy'"),
        ("AppleLearner.policy = @LibraryPolicy()", "@Name"),
        ("AppleLearner.rater = @SimulatedRater", "with brackets"),
        ("ParameterSpace.bounds = {'max_velx': (0.1, 1)}", "Did you mean 'max_vel_x'"),
        ("Experiment.device = 'tpu9'", "not usable"),
        ("Experiment.robot = 5", "Robot object"),
        ("include 'nothing.gin'", "missing"),
    ],
)
def test_invalid_binding_fails_before_creating_run(cli, binding, expected_message):
    exit_code, output = cli("train", "paper_continuous", "-p", binding)
    assert exit_code == 1
    assert expected_message in output
    assert len(output.splitlines()) == 1
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("train paper_continous", "Did you mean 'paper_continuous'"),
        ("train paper_discrete --signals 0", "at least 1"),
        ("train paper_discrete --signals nan", "finite"),
        ("train paper_discrete --resume", "no run in"),
        ("train paper_discrete --worlds nowhere", "no worlds at"),
        ("evaluate defualt", "Did you mean 'default'"),
        ("evaluate . ", "no policy.json"),
        ("evaluate default --split tset", "Did you mean 'test'"),
        ("evaluate default --rates slow", "fast, barn"),
        ("evaluate default --runs 0", "runs must be"),
        ("evaluate default --out /dev/null/out", "Cannot write"),
    ],
)
def test_invalid_arguments_exit_with_error_message(cli, arguments, expected_message):
    exit_code, output = cli(*arguments.split())
    assert exit_code == 1
    assert expected_message in output
