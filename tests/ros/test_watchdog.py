"""The robot gets its own parameters back when the policy process is killed or suspended."""

import os
import signal

import psutil
import pytest

import apple


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGQUIT])
def test_killed_process_group_is_restored(create_robot, deploy, wait_until, signal_number):
    robot = create_robot()
    process = deploy(robot, "--max-speed", 0.25)
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_CORE, (0, 0))
    wait_until(lambda: robot.get_values()["global"] != robot.originals["global"])
    (watchdog,) = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal_number)
    wait_until(lambda: has_exited(watchdog))
    assert robot.get_values() == robot.originals
    assert robot.ros.get_parameter(f"/apple/originals{robot.move_base}") is None


@pytest.mark.parametrize("signal_number", [signal.SIGTSTP, signal.SIGSTOP])
def test_suspended_process_group_is_restored_and_resumes(
    create_robot, deploy, wait_until, signal_number
):
    robot = create_robot()
    process = deploy(robot, "--max-speed", 1.5, "--max-turn-rate", 1.0)
    wait_until(lambda: robot.get_speed() == 1.5)
    (watchdog,) = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal_number)
    limited_values = robot.originals["planner"] | {"max_vel_theta": 1.0, "min_vel_theta": -1.0}
    wait_until(lambda: robot.get_values() == robot.originals | {"planner": limited_values})
    with pytest.raises(apple.InputError, match="already tunes"):
        apple.RosPlanner(options=robot.create_options())
    robot.set_values(max_vel_theta=0.5)
    os.killpg(process.pid, signal.SIGCONT)
    wait_until(lambda: robot.get_speed() == 1.5)
    assert robot.get_values()["planner"]["min_vel_theta"] == -0.5
    process.terminate()
    assert process.wait(90) == 0
    robot.originals["planner"]["max_vel_theta"] = 0.5
    assert robot.get_values() == robot.originals
    assert has_exited(watchdog)


def test_killed_watchdog_is_replaced(create_robot, deploy, wait_until):
    robot = create_robot()
    process = deploy(robot, "--max-speed", 1.5)
    wait_until(lambda: robot.get_speed() == 1.5)
    parent = psutil.Process(process.pid)
    (watchdog,) = parent.children()
    watchdog.kill()
    wait_until(lambda: parent.children() not in ([], [watchdog]))
    for line in process.stderr:
        if "watchdog process exited" in line:
            break
    wait_until(lambda: robot.get_speed() == 1.5)
    process.kill()
    wait_until(lambda: robot.get_values() == robot.originals)


def test_next_start_restores_if_the_watchdog_was_killed_too(create_robot, deploy, wait_until):
    robot = create_robot()
    process = deploy(robot, "--max-speed", 1.5)
    wait_until(lambda: robot.get_speed() == 1.5)
    (watchdog,) = psutil.Process(process.pid).children()
    watchdog.suspend()
    process.kill()
    process.wait()
    watchdog.kill()
    assert robot.get_speed() == 1.5
    with apple.RosPlanner(options=robot.create_options()):
        assert robot.get_values() == robot.originals
    assert robot.get_values() == robot.originals


def test_killed_training_is_restored(create_robot, start_command, wait_until, tmp_path):
    robot = create_robot()
    options = ("--move-base", robot.move_base, "--stale-after", 30, "--max-speed", 0.25)
    process = start_command("train", "paper_continuous", "--ros", *options, cwd=tmp_path)
    wait_until(lambda: robot.get_speed() <= 0.25)
    process.kill()
    wait_until(lambda: robot.get_values() == robot.originals)
