import contextlib
import threading

import pytest

import apple
from apple.methods.imitation.demonstrations import load_demonstrations

BAD = 1
UNDO = 2
WHEEL = 4
PAUSE = 7


class Gamepad:
    """Publishes its state twenty times a second, as joy_node does."""

    def __init__(self, ros):
        self.joy = ros.Joy(axes=[0.0, 1.0], buttons=[0] * 8)
        self._closed = threading.Event()
        self._publisher = ros.Publisher("/taught/joy", ros.Joy, queue_size=10)
        threading.Thread(target=self._publish_state, daemon=True).start()

    @contextlib.contextmanager
    def hold_button(self, button):
        self.joy.buttons[button] = 1
        yield
        self.joy.buttons[button] = 0
        self._publisher.publish(self.joy)

    def close(self):
        self._closed.set()

    def _publish_state(self):
        while not self._closed.wait(0.05):
            self._publisher.publish(self.joy)


def test_a_ros_robot_is_taught_from_its_gamepad_within_its_limits(
    ros, spawn, connect, wait_until, tmp_path
):
    env = {"ROS_NAMESPACE": "/taught"}
    limit = "/taught/move_base/TrajectoryPlannerROS/max_vel_theta"
    with contextlib.ExitStack() as stack:

        def start_command(*arguments):
            process = stack.enter_context(spawn(*arguments, env=env))
            stack.callback(process.kill)
            return process

        commands = []
        listener = ros.Subscriber(
            "/taught/cmd_vel", ros.Twist, lambda x: commands.append(x.linear.x)
        )
        stack.callback(listener.unregister)
        start_command("ros-sim", "--planner", "--wall-time")
        long_timeouts = ["--wait", 120, "--stale-after", 10, "--move-base", "/taught/move_base"]
        teach = start_command(
            "teach", "--ros", "--waypoint", "0,10", "--out", tmp_path, *long_timeouts
        )
        assert teach.stdout.readline(), teach.stderr.read()
        page = connect(teach.stdout.readline().strip())
        page.watching = False
        gamepad = stack.enter_context(contextlib.closing(Gamepad(ros)))
        page.send("here", visible=False)
        wait_until(lambda: len(commands) > 3 and page.latest["frame"].get("scan"))
        assert not any(commands) and ros.get_parameter(limit) == 1.57

        with gamepad.hold_button(PAUSE):
            wait_until(lambda: page.latest["frame"]["signals"] >= 2 and any(commands))
        assert ros.get_parameter(limit) <= 1.57 and page.latest["frame"]["plan"]
        with gamepad.hold_button(BAD):
            last = wait_until(lambda: page.latest["recent"]["last"])
        assert (last["value"], last["source"]) == (0, "joy")
        with gamepad.hold_button(UNDO):
            wait_until(lambda: page.latest["recent"]["last"] != last)
        with gamepad.hold_button(WHEEL):
            wait_until(lambda: page.latest["frame"]["driven"] > 0.5 and commands[-3:] == [0.5] * 3)
        signals = page.latest["frame"]["signals"]
        wait_until(
            lambda: page.latest["frame"]["signals"] > signals + 1
        )  # The goal was sent again.

        gamepad.close()
        wait_until(lambda: page.latest["frame"]["mode"] == "away" and commands[-5:] == [0] * 5)
        teach.terminate()
        assert teach.wait(60) == 130
        assert max(commands) == pytest.approx(0.5) and ros.get_parameter(limit) == 1.57
    assert load_demonstrations(tmp_path)[0].goal[1] > 9
    assert apple.load_policy(tmp_path).period == 0.5
