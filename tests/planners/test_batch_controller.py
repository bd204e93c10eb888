"""A user's controller in the simulator, and its checker."""

import copy

import attrs
import numpy as np
import pytest

import apple
from apple import InputError, Outcome, ParameterSpec, Robot, Rules, Simulator, World
from apple.records import GoalStatus
from tests.planners.pursuit import Pursuit

EXACT_START = Rules(start_noise=0)


class Recorder(Pursuit):
    def __init__(self):
        super().__init__()
        self.resets = []

    def reset_robots(self, robot_indices):
        self.resets.append(robot_indices.tolist())

    def compute_velocity_commands(self, inputs, parameters):
        self.inputs, self.parameters, self.costmaps = inputs, parameters, inputs.costmaps
        return super().compute_velocity_commands(inputs, parameters)


class Smoothed(Pursuit):
    """Keeps state for each robot."""

    def __init__(self):
        super().__init__()
        self.previous = np.zeros((16, 3))

    def reset_robots(self, robot_indices):
        self.previous[robot_indices] = 0

    def compute_velocity_commands(self, inputs, parameters):
        previous = self.previous[: len(parameters)]
        previous += 0.2 * (super().compute_velocity_commands(inputs, parameters) - previous)
        return previous


def create_controller(compute_commands=None, specs=None, **attributes):
    if compute_commands:
        attributes["compute_velocity_commands"] = compute_commands
    if specs is not None:
        attributes["get_parameter_specs"] = lambda self: specs
    return type("Custom", (Pursuit,), attributes)()


def create_world(circles=(), start=(0, 0, 0), goal=(5, 0)):
    return World(name="open", circles=np.reshape(circles, (-1, 3)), start=start, goal=goal)


def create_simulator(controller, world=None, robot_count=1, rules=EXACT_START, is_ideal=True):
    robot = Robot(planner=controller)
    robot = robot.ideal() if is_ideal else robot
    simulator = Simulator([world or create_world()], robot_count, robot, rules)
    for robot_index in range(robot_count):
        simulator.reset(robot_index, 0, robot_index)
    return simulator


def test_each_robot_drives_with_its_own_parameters():
    simulator = create_simulator(Pursuit(), robot_count=2)
    simulator.set_parameters(["speed"], [[0.5], [1.0]])
    simulator.advance(20)
    assert (simulator.outcomes == Outcome.SUCCEEDED).all()
    assert simulator.episode_times == pytest.approx([3.9 / 0.5, 3.9 / 1.0], abs=0.15)


def test_inputs_are_in_the_documented_frames():
    recorder = Recorder()
    world = create_world([(12, 10, 0.2)], start=(10, 10, np.pi / 2), goal=(10, 15))
    simulator = create_simulator(recorder, world)
    simulator.advance(0.05)
    inputs = recorder.inputs
    assert inputs.poses[0] == pytest.approx([0, 0, np.pi / 2])
    assert inputs.goals[0] == pytest.approx([5, 0, -np.pi / 2])
    assert inputs.plans.shape == (1, 200, 2)
    assert inputs.plans[0, 80] == pytest.approx([2, 0], abs=0.1)
    assert inputs.scans[0].min() == pytest.approx(1.8, abs=0.01)
    assert inputs.scan_angles[inputs.scans[0].argmin()] == pytest.approx(-np.pi / 2, abs=0.05)
    lethal_cells = np.argwhere(recorder.costmaps[0] == 254)[:, ::-1]
    points = inputs.costmap_origins[0] + (lethal_cells + 0.5) * inputs.costmap_resolution
    assert np.linalg.norm(points - (2, 0), axis=1) == pytest.approx(0.2, abs=0.05)
    assert inputs.is_active.tolist() == [True]
    assert recorder.parameters.tolist() == [[0.3, 2.0]]
    simulator.advance(1)
    assert recorder.inputs.velocities[0] == pytest.approx([0.3, 0, 0], abs=0.05)


def test_controller_receives_odometry_and_not_ground_truth():
    recorder = Recorder()
    simulator = create_simulator(recorder, create_world(start=(0, 0, 3)), is_ideal=False)
    simulator.advance(3)
    odometry, ground_truth = simulator.odometry[0], simulator.ground_truth[0]
    simulator.advance(0.05)
    assert recorder.inputs.poses[0].tolist() == odometry[:3].tolist()
    assert np.linalg.norm(odometry[:2] - ground_truth[:2]) > 0.1


def test_inflation_is_tunable_without_a_spec():
    recorder = Recorder()
    simulator = create_simulator(recorder, create_world([(1.5, 1, 0.1)]), robot_count=2)
    simulator.set_parameters(["inflation_radius"], [[0.3], [0.6]])
    simulator.advance(0.05)
    small_area, large_area = np.count_nonzero(recorder.costmaps, axis=(1, 2))
    assert large_area > 2 * small_area > 0


def test_reset_robots_lists_all_robots_then_only_restarted_ones():
    recorder = Recorder()
    simulator = create_simulator(recorder, robot_count=3)
    simulator.advance(0.2)
    simulator.reset(1, 0, 5)
    simulator.advance(0.2)
    assert recorder.resets == [[0, 1, 2], [1]]


def test_nan_is_a_control_failure_that_triggers_recoveries():
    failing = create_controller(lambda self, inputs, parameters: np.full((1, 3), np.nan))
    robot = Robot(planner=failing, move_base=apple.MoveBase(controller_patience=1)).ideal()
    simulator = Simulator([create_world()], 1, robot)
    simulator.reset(0, 0, 0)
    simulator.advance(0.5)
    assert simulator.get_episode_metrics(0).failed_cycle_count == 10
    assert simulator.commands.tolist() == [[0, 0, 0]]
    robot = attrs.evolve(robot, move_base=attrs.evolve(robot.move_base, planner_frequency=0))
    simulator = Simulator([create_world()], 1, robot)
    simulator.reset(0, 0, 0)
    simulator.advance(30)
    assert simulator.get_episode_metrics(0).recovery_count == 4
    assert simulator.get_goal_status(0) == GoalStatus.ABORTED


def test_stack_stops_the_robot_at_the_goal():
    simulator = create_simulator(Pursuit(), rules=Rules(goal_radius=0, start_noise=0))
    simulator.advance(20)
    assert simulator.get_goal_status(0) == GoalStatus.REACHED
    assert simulator.goal_distances[0] == pytest.approx(0.25, abs=0.03)


def test_static_parameter_changes_only_at_episode_start():
    speed, gain = Pursuit().get_parameter_specs()
    simulator = create_simulator(create_controller(specs=(speed._replace(is_dynamic=False), gain)))
    for values in ([[1.0, 1.0]], [[0.5, 3.0]]):
        simulator.set_parameters(["speed", "gain"], values)
        simulator.advance(0.1)
    assert simulator.get_parameters(["speed", "gain"]).tolist() == [[1.0, 3.0]]


def test_episode_is_independent_of_batch_threads_and_other_simulators(worlds):
    robot = Robot(planner=Smoothed())
    single = Simulator(worlds, 1, robot, threads=1)
    single.reset(0, 2, 42)
    single.advance(5)
    batches = [Simulator(worlds, 4, robot, threads=2) for _ in range(2)]
    for batch_index, batch in enumerate(batches):
        for robot_index in range(4):
            batch.reset(robot_index, (robot_index + batch_index) % 4, 42)
    for _ in range(5):
        for batch in batches:
            batch.start(1)
            batch.wait()
    assert single.get_episode_metrics(0).distance > 1
    assert batches[0].ground_truth[2] == pytest.approx(single.ground_truth[0], abs=1e-9)
    assert batches[1].ground_truth[1] == pytest.approx(single.ground_truth[0], abs=1e-9)


@pytest.mark.parametrize("controller", [apple.PlannerSettings(), Smoothed()], ids=type)
def test_deep_copy_continues_identically_and_independently(worlds, controller):
    original = create_simulator(controller, worlds[3], robot_count=2, is_ideal=False)
    original.advance(2)
    start = original.ground_truth
    duplicate = copy.deepcopy(original)
    duplicate.advance(3)
    assert (original.ground_truth == start).all()
    original.advance(3)
    assert (original.ground_truth == duplicate.ground_truth).all()
    assert (original.ground_truth != start).any()


def test_controller_error_reaches_the_caller_once():
    simulator = create_simulator(create_controller(lambda self, inputs, parameters: parameters))
    simulator.start(1)
    with pytest.raises(InputError, match=r"\(vx, vy, wz\), shape \(1, 3\), not \(1, 2\)"):
        simulator.wait()
    simulator.close()


@pytest.mark.parametrize(
    ("specs", "expected_message"),
    [
        ((), "must return a tuple of ParameterSpec"),
        (ParameterSpec("a", "weight", (0, 1), 0), "must return a tuple of ParameterSpec"),
        ([ParameterSpec("a", "weight", (0, 1), 0)] * 2, "'a' must be a unique"),
        ([ParameterSpec("a", "linear_sped", (0, 1), 0)], "a: Unknown role.*'linear_speed'"),
        ([ParameterSpec("a", "weight", (1, 0), 0)], r"a: bounds\[1\] must be at least 1"),
        ([ParameterSpec("a", "weight", (0, np.inf), 0)], "finite"),
        ([ParameterSpec("a", "weight", (0, 1), 2)], "a: default must be between 0 and 1"),
        ([ParameterSpec("a", "count", (0, 4), 1.5)], "a: default must be a"),
    ],
)
def test_invalid_specs_raise_input_error(specs, expected_message):
    for check in (apple.check_controller, lambda controller: Robot(planner=controller)):
        with pytest.raises(InputError, match=expected_message):
            check(create_controller(specs=specs))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("controller_class", [Pursuit, Recorder, Smoothed])
def test_check_controller_accepts_valid_controller_without_changing_it(controller_class):
    controller = controller_class()
    attributes = copy.deepcopy(vars(controller))
    apple.check_controller(controller)
    np.testing.assert_equal(vars(controller), attributes)


def compute_with_batch_mean(self, inputs, parameters):
    commands = Pursuit.compute_velocity_commands(self, inputs, parameters)
    return commands * inputs.velocities[:, 0].mean()


def compute_infinite_at_lower_bound(self, inputs, parameters):
    return np.where(parameters[:, :1] == 0.1, np.inf, np.zeros(3))


class NeverReset(Smoothed):
    def reset_robots(self, robot_indices):
        pass


@pytest.mark.parametrize(
    ("controller", "expected_message"),
    [
        (Pursuit, "takes an instance"),
        (create_controller(lambda self, inputs, parameters: None), r"shape \(6, 3\), not None"),
        (create_controller(lambda self, inputs, parameters: parameters), r"not \(6, 2\)"),
        (create_controller(lambda self, inputs, _: inputs.poses * np.nan), "only NaN"),
        (create_controller(compute_infinite_at_lower_bound), "infinity at the lower bounds"),
        (create_controller(compute_with_batch_mean), "in a batch than alone"),
        (NeverReset(), "after reset_robots"),
    ],
)
def test_check_controller_names_the_violation(controller, expected_message):
    with pytest.raises(InputError, match=expected_message):
        apple.check_controller(controller)


def test_check_controller_warns_of_sideways_commands():
    def compute_in_wrong_order(self, inputs, parameters):
        return Pursuit.compute_velocity_commands(self, inputs, parameters)[:, [0, 2, 1]]

    with pytest.warns(UserWarning, match="non-zero vy"):
        apple.check_controller(create_controller(compute_in_wrong_order))
