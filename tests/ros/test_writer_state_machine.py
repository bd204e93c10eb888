"""A state machine over ParameterWriter, for any implementation of ParameterClient.

A stack under test provides create_client, get_values, set_values, stop_servers and start_servers.
"""

import hypothesis
import pytest
from hypothesis import stateful
from hypothesis import strategies as st

import apple
from apple.ros.deployment import create_robot_profile
from apple.runtime.client import RosError, ServerDescription, StackDescription
from apple.runtime.parameter_backup import restore_backup
from apple.runtime.parameter_writer import ParameterWriter
from apple.runtime.ros1.parameter_client import Ros1ParameterClient
from apple.runtime.watchdog import restore_after_exit

SPACE = apple.ParameterSpace(
    {"max_vel_x": (0, 3), "min_vel_x": (0, 3), "max_vel_theta": (0, 3), "inflation_radius": (0, 3)}
)
SERVER_KEYS = dict.fromkeys(SPACE.names, "planner") | {"inflation_radius": "local"}
LIMITED_NAMES = {
    "max_vel_x": ("max_speed", ["max_vel_x", "min_vel_x"]),
    "max_vel_theta": ("max_turn_rate", ["max_vel_theta", "min_vel_theta"]),
}
# The three sets of values are disjoint, so the model knows who wrote each value.
POLICY_VALUES = st.sampled_from([0.07, 0.33, 1.14, 2.9])
OPERATOR_VALUES = st.sampled_from([0.15, 0.4, 0.8, 2.5])
OPTION_VALUES = st.sampled_from([None, 0.2, 2.0])


class InMemoryStack:
    """A stack and its ParameterClient, with dynamic_reconfigure's copy of the start-up values."""

    stack_name = "/stack"

    def __init__(self):
        self.values = {
            "planner": {"max_vel_x": 0.5, "min_vel_x": 0.1}
            | {"max_vel_theta": 1.57, "min_vel_theta": -1.57},
            "local": {"inflation_radius": 0.3},
        }
        self.startup_values = self.get_values()
        self.backup = None
        self.is_running = True
        self.is_connected = False

    def create_client(self):
        return self

    def get_values(self):
        return {key: dict(values) for key, values in self.values.items()}

    def set_values(self, key, **values):
        self.set_parameters(key, values)

    def stop_servers(self):
        self.is_running = False
        self.is_connected = False

    def start_servers(self):
        self.values = {key: dict(values) for key, values in self.startup_values.items()}
        self.is_running = True

    def connect(self):
        self.is_connected = self.is_running
        self.check_connection()
        bounds = {"min_vel_theta": (-20.0, 0.0)} | dict.fromkeys(SPACE.names, (0.0, 20.0))
        servers = [
            ServerDescription(key, {name: bounds[name] for name in values})
            for key, values in self.values.items()
        ]
        return StackDescription("TrajectoryPlannerROS", servers)

    def check_connection(self):
        if not self.is_connected:
            raise RosError("Disconnected.")

    def disconnect(self):
        self.is_connected = False

    def get_parameters(self, server_name):
        return self.set_parameters(server_name, {})

    def set_parameters(self, server_name, values):
        if not self.is_running:
            raise RosError("Not running.")
        self.values[server_name] |= values
        self.startup_values[server_name] |= self.values[server_name]
        return dict(self.values[server_name])

    def pop_overwritten_values(self, server_name):
        return {}

    def get_startup_parameters(self, server_name):
        return dict(self.startup_values[server_name])

    def set_startup_parameters(self, server_name, values):
        self.startup_values[server_name] |= values

    def read_backup(self):
        return self.backup

    def write_backup(self, text):
        self.backup = text

    def get_process_address(self):
        return "process"


class SynchronousWatchdog:
    """Does what the watchdog process does, when the state machine delivers a signal."""

    def __init__(self, client, session_id):
        self.session_id = session_id
        self.has_restored = False

    def check_idle(self):
        if self.has_restored:
            self.has_restored = False
            raise RosError("Restored.")

    def close(self):
        pass


class WriterMachine(stateful.RuleBasedStateMachine):
    def __init__(self, create_stack, wait_until):
        super().__init__()
        self.stack = create_stack()
        self.wait_until = wait_until
        self.originals = self.stack.get_values()
        self.writer = None

    @stateful.initialize(max_speed=OPTION_VALUES, max_turn_rate=OPTION_VALUES)
    def start_session(self, max_speed, max_turn_rate):
        self.options = apple.RosOptions(max_speed=max_speed, max_turn_rate=max_turn_rate)
        self.operator_values = {}
        self.request = {}
        self.has_goal = True
        self.sensor_state = "healthy"
        self.client = self.stack.create_client()
        profile = create_robot_profile(SPACE, apple.Robot())
        self.writer = ParameterWriter(self.client, profile, self.options, False, self.add_watchdog)

    def add_watchdog(self, client, session_id):
        self.watchdog = SynchronousWatchdog(client, session_id)
        return self.watchdog

    def try_cycle(self):
        is_active = self.has_goal and self.sensor_state != "lost"
        try:
            return self.writer.apply(
                self.request if is_active else {}, self.sensor_state != "blind"
            )
        except RosError:
            return None

    def run_cycle(self):
        self.wait_until(self.try_cycle)

    def set_as_operator(self, name, value):
        """Set a value, and wait until the client has been notified of it."""
        key = SERVER_KEYS[name]
        if self.stack.get_values()[key][name] != value:
            self.stack.set_values(key, **{name: value})
            self.operator_values[name] = value
            self.originals[key][name] = value
            self.wait_for_value(name, value)

    def wait_for_value(self, name, value):
        servers = self.writer._stack.servers
        names = [x.name for x in servers if name in x.bounds]
        self.wait_until(lambda: any(self.client.get_parameters(x)[name] == value for x in names))

    @stateful.rule(request=st.fixed_dictionaries(dict.fromkeys(SPACE.names, POLICY_VALUES)))
    def select_parameters(self, request):
        self.request = request
        self.run_cycle()

    @stateful.rule(name=st.sampled_from(SPACE.names), value=OPERATOR_VALUES)
    def change_parameter(self, name, value):
        # A value that the writer has sent as a limit on another parameter is not the operator's.
        self.set_as_operator(name, value + SPACE.names.index(name) / 100)
        self.run_cycle()

    @stateful.precondition(lambda self: self.get_speed() == self.request.get("max_vel_x"))
    @stateful.rule()
    def pass_speed_zone(self):
        speed = self.get_speed()
        original = self.originals["planner"]["max_vel_x"]
        for value in (0.05, speed):
            self.set_as_operator("max_vel_x", value)
            self.run_cycle()
            self.check_limits()
        self.originals["planner"]["max_vel_x"] = original

    @stateful.rule(state=st.sampled_from(["healthy", "blind", "lost"]))
    def change_sensor_state(self, state):
        self.sensor_state = state
        self.run_cycle()

    @stateful.rule()
    def toggle_goal(self):
        self.has_goal = not self.has_goal
        self.run_cycle()

    @stateful.rule()
    def restart_stack(self):
        self.stack.stop_servers()
        self.wait_until(lambda: not self.try_cycle())
        self.stack.start_servers()
        self.check_limits(is_policy_inactive=True)
        self.run_cycle()

    @stateful.rule()
    def suspend_and_resume(self):
        self.watchdog.has_restored = True
        assert not restore_backup(self.stack.create_client(), self.watchdog.session_id, False)
        self.check_limits(is_policy_inactive=True)
        self.run_cycle()

    @stateful.rule(is_killed=st.booleans(), max_speed=OPTION_VALUES, max_turn_rate=OPTION_VALUES)
    def restart_session(self, is_killed, max_speed, max_turn_rate):
        if is_killed:
            self.client.disconnect()
            restore_after_exit(self.stack.create_client(), self.watchdog.session_id)
        else:
            self.writer.close()
        assert self.stack.get_values() == self.originals
        self.start_session(max_speed, max_turn_rate)

    def get_speed(self):
        return self.stack.get_values()["planner"]["max_vel_x"]

    @stateful.invariant()
    def check_limits(self, is_policy_inactive=False):
        values = self.stack.get_values()
        originals = self.originals["planner"]
        is_policy_inactive |= not self.has_goal or self.sensor_state == "lost"
        for limit_name, (option_name, names) in LIMITED_NAMES.items():
            option = getattr(self.options, option_name)
            ceiling = min(option or 20, self.operator_values.get(limit_name, 20))
            own_limit = max(abs(originals[name]) for name in names)
            is_raised = option and self.sensor_state == "healthy" and not is_policy_inactive
            limit = ceiling if is_raised else min(ceiling, own_limit)
            for name in names:
                assert abs(values["planner"][name]) <= min(
                    limit, self.operator_values.get(name, 20)
                )
            if is_policy_inactive:
                assert values["planner"][limit_name] == min(originals[limit_name], ceiling)
            elif is_raised and self.request:
                assert values["planner"][limit_name] == min(self.request[limit_name], ceiling)
        if is_policy_inactive or "inflation_radius" in self.operator_values:
            assert values["local"] == self.originals["local"]

    def teardown(self):
        if self.writer is not None:
            self.writer.close()
            assert self.stack.get_values() == self.originals
            assert self.client.read_backup() is None


@pytest.fixture
def create_ros1_stack(create_robot):
    def create_stack():
        robot = create_robot()
        robot.stopped.set()  # The writer needs no sensor messages.
        robot.create_client = lambda: Ros1ParameterClient(robot.move_base, 30.0)
        return robot

    return create_stack


def test_limits_hold_in_memory(wait_until):
    settings = hypothesis.settings(max_examples=150, stateful_step_count=40)
    stateful.run_state_machine_as_test(
        lambda: WriterMachine(InMemoryStack, wait_until), settings=settings
    )


def test_limits_hold_on_ros1(create_ros1_stack, wait_until):
    settings = hypothesis.settings(
        max_examples=6, stateful_step_count=15, suppress_health_check=list(hypothesis.HealthCheck)
    )
    stateful.run_state_machine_as_test(
        lambda: WriterMachine(create_ros1_stack, wait_until), settings=settings
    )
