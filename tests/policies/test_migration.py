"""A teaching session of release 0.1.0 stored the Jackal instead of its own robot."""

import json
import shutil
import subprocess
import sys

import pytest

import apple


@pytest.fixture
def session_directory(shared, tmp_path):
    return shutil.copytree(
        shared / "format_v1" / "teach", tmp_path / "session", copy_function=shutil.copyfile
    )


def append_bindings(directory, bindings):
    with (directory / "config.gin").open("a") as config_file:
        config_file.write(f"\n{bindings}\n")


def test_session_robot_equals_that_of_run_with_same_config(shared, session_directory):
    tuned_directory = shared / "format_v1" / "tune"
    shutil.copyfile(tuned_directory / "config.gin", session_directory / "config.gin")
    expected_robot = apple.load_policy(tuned_directory).robot
    assert expected_robot.is_custom
    assert apple.load_policy(session_directory).robot == expected_robot


def test_jackal_session_keeps_jackal(session_directory):
    assert apple.load_policy(session_directory).robot == apple.Robot()


@pytest.mark.parametrize(
    "bindings",
    [
        "Lidar.beams = 360",
        "BEAMS = 360\nLidar.beams = %BEAMS",
        "Experiment.robot = @small/Robot()\nsmall/Lidar.beams = 360",
        "import missing_module\nLidar.beams = 360",
    ],
)
def test_load_policy_reads_session_robot_from_config(session_directory, bindings):
    append_bindings(session_directory, bindings)
    assert apple.load_policy(session_directory).robot.lidar.beams == 360


def test_export_stores_session_robot(session_directory, cli):
    append_bindings(session_directory, "Lidar.offset = 0.25")
    exit_code, output = cli("export", session_directory, "--out", "exported")
    assert exit_code == 0, output
    assert "0.25" in (session_directory.parent / "exported" / "export.json").read_text()


def test_current_policy_is_not_migrated(session_directory):
    apple.load_policy(session_directory).save(session_directory)
    append_bindings(session_directory, "Lidar.beams = 360")
    assert json.loads((session_directory / "policy.json").read_text())["robot"] == {}
    assert apple.load_policy(session_directory).robot == apple.Robot()


def test_migration_does_not_import_torch(session_directory):
    script = "import apple, sys; apple.load_policy(sys.argv[1]); print('torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, session_directory], text=True)
    assert output == "False\n"
