import contextlib
import os
import signal
import subprocess
import sys
import xmlrpc.client
from pathlib import Path

import pytest

import apple


def test_a_dry_run_prints_and_changes_nothing(create_robot, deploy):
    robot = create_robot()
    process = deploy(robot, "--dry-run", "--max-speed", 1.25)
    assert process.stdout.readline().startswith("max_vel_x=1.25 max_vel_theta=1.57 vx_samples=")
    process.send_signal(signal.SIGINT)
    assert process.wait(90) == 0
    assert not robot.changed_servers


@pytest.mark.parametrize("fault", ["raises", "nan"])
def test_a_failing_policy_restores(create_robot, fault):
    robot = create_robot()

    class FailingPolicy(apple.RandomPolicy):
        def select(self, states, rng=None):
            if robot.changed_servers and fault == "raises":
                raise ValueError("finite request count")
            return super().select(states) * (float("nan") if robot.changed_servers else 1)

    with pytest.raises(ValueError, match="finite"):
        apple.deploy(FailingPolicy(period=0.05), robot.create_options())
    assert robot.changed_servers
    assert robot.get_values() == robot.originals


def test_the_launch_file_deploys_and_rosnode_kill_restores(
    create_robot, run, ros, subscribe_json, wait_until
):
    robot = create_robot()
    get_choice = subscribe_json("/apple/choices")
    package = Path(apple.__file__).parent / "ros" / "package"
    env = {
        "ROS_PACKAGE_PATH": f"{package}:/usr/share",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(package.parents[2]),
    }
    options = f"options:=--move-base {robot.move_base} --max-speed 1.5 --stale-after 30"
    port = os.environ["ROS_MASTER_URI"].rsplit(":", 1)[1]
    command = ["roslaunch", "-p", port, "apple_nav", "deploy.launch", f"run:={run}", options]
    with subprocess.Popen(command, env=os.environ | env) as launch:
        try:
            assert get_choice()["accepted"]["max_vel_x"] == 1.5
            node = xmlrpc.client.ServerProxy(ros.call_master("lookupNode", "/apple"))
            with contextlib.suppress(ConnectionError):  # It may be gone before it has answered.
                node.shutdown("/tests", "Test finished.")
            wait_until(lambda: robot.get_values() == robot.originals)
        finally:
            launch.send_signal(signal.SIGINT)


def test_missing_ros_error_names_the_packages(run):
    script = "import sys; sys.modules['rosgraph'] = None; from apple.cli import main; main()"
    root = Path(apple.__file__).parents[1]
    result = subprocess.run(
        [sys.executable, "-c", script, "deploy", run], capture_output=True, text=True, cwd=root
    )
    assert result.stderr.startswith("Error: This needs ROS 1")
    assert "apt install python3-rospy" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "paper_discrete", "--max-speed", 1], "Add --ros"),
        (["train", "paper_discrete", "--ros", "--ideal"], "--ros cannot be combined"),
        (["train", "paper_discrete", "--ros", "--waypoint", "1;2"], "X,Y"),
        (["deploy", "nothing"], "no policy"),
        (["deploy", "one", "two"], "Unexpected argument 'two'"),
    ],
)
def test_invalid_command_prints_an_error(cli, arguments, message):
    code, output = cli(*arguments)
    assert code == 1
    assert message in output


class RecordingPolicy(apple.FixedPolicy):
    """Records one decision's state and the resulting parameters, and then stops the deployment."""

    period = 0.05
    state = None

    def __init__(self, fake_robot, **attributes):
        super().__init__({"max_vel_x": 0.3, "path_distance_bias": 2.0})
        self.fake_robot = fake_robot
        vars(self).update(attributes)

    def select(self, states, rng=None):
        if self.fake_robot.get_speed() == 0.3:
            self.state = states[0]
            self.planner_values = self.fake_robot.get_values()["planner"]
            raise KeyboardInterrupt
        return super().select(states)


def test_policy_for_a_custom_robot_refuses_another_planner(create_robot):
    robot = create_robot("DWAPlannerROS")
    policy = RecordingPolicy(robot, robot=apple.Robot(source="mine"))
    with pytest.raises(apple.InputError, match=r"tuned for TrajectoryPlannerROS.*DWAPlannerROS"):
        apple.deploy(policy, robot.create_options())
    assert not robot.changed_servers


@pytest.mark.parametrize(
    ("controller", "source", "expected_bias"),
    [("DWAPlannerROS", "mine", 2.0), ("TrajectoryPlannerROS", "", 32.0)],
)
def test_weights_are_set_only_on_the_policys_controller(
    create_robot, controller, source, expected_bias
):
    robot = create_robot("DWAPlannerROS")
    policy = RecordingPolicy(robot, robot=apple.Robot(source=source), controller=controller)
    apple.deploy(policy, robot.create_options())
    assert policy.planner_values["path_distance_bias"] == expected_bias


def test_deploy_uses_the_policys_lidar_offset_and_reports_another_footprint(create_robot, caplog):
    robot = create_robot(robot_radius=0.9)
    policy = RecordingPolicy(robot, robot=apple.Robot(lidar=apple.Lidar(offset=0.5)))
    apple.deploy(policy, robot.create_options())
    assert (policy.state[360] + 0.5) * 5 == pytest.approx(1.5, abs=0.01)
    assert "made for another robot (the built-in Jackal)" in caplog.text


def test_deploy_stops_after_a_restart_with_another_planner(
    create_robot, deploy, wait_until, tmp_path
):
    robot = create_robot()
    values = {"max_vel_x": 0.3, "path_distance_bias": 2.0}
    apple.write_tuned(tmp_path / "tuned.yaml", values, apple.Robot(source="mine"))
    process = deploy(robot, policy=tmp_path / "tuned.yaml")
    wait_until(lambda: robot.get_speed() == 0.3)
    robot.stop_servers()
    robot.start_servers("DWAPlannerROS")
    assert "Error: The policy was tuned for Traj" in process.communicate(timeout=90)[1]
    assert robot.get_values()["planner"]["path_distance_bias"] == 32
    stored_values = robot.ros.get_parameter(f"{robot.move_base}/TrajectoryPlannerROS")
    assert stored_values == robot.originals["planner"]
