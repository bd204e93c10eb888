import contextlib
import json
import threading
import time

import attrs
import numpy as np
import pytest
from PIL import Image

import apple
from apple.ros.sim_robot import SimulatedRobot
from apple.runtime.ros1.goals import GoalClient, create_pose_message
from benchmarks.ros_master import private_master

OPEN_WORLD = apple.World(name="open", circles=[[-2.25, 2.0, 0.3], [-1.0, 6.0, 0.2]])


class SimulatorThread:
    """The simulator with its planner in this process, stepped quickly or held still."""

    def __init__(self):
        robot = apple.Robot(move_base=apple.MoveBase(global_width=8, global_height=24))
        self.robot = SimulatedRobot([OPEN_WORLD], robot, planner=True, wall_time=True)
        self.state = self.robot.simulator.state[0]
        self.is_running = True
        self.is_stopped = False
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def _run(self):
        while not self.is_stopped:
            if self.is_running:
                self.robot.step()
            time.sleep(0.015)


@pytest.fixture(scope="session")
def shared_simulator_thread(ros):
    instance = SimulatorThread()
    yield instance
    instance.is_stopped = True
    instance.thread.join()


@pytest.fixture
def simulator_thread(shared_simulator_thread, ros):
    ros.ServiceProxy("/apple_sim/reset", ros.Empty)()
    shared_simulator_thread.is_running = True
    yield shared_simulator_thread
    shared_simulator_thread.is_running = False


@pytest.fixture
def fleet(simulator_thread):
    fleets = []

    def create_fleet(stale_after=30, **options):
        long_timeouts = apple.RosOptions(
            "/move_base",
            "/front/scan",
            "/odometry/filtered",
            max_speed=1.5,
            stale_after=stale_after,
            timeout=30,
        )
        fleets.append(apple.RosFleet(options=long_timeouts, **options))
        return fleets[-1]

    yield create_fleet
    for instance in fleets:
        instance.close()


def test_the_ros_state_is_the_simulators(simulator_thread, fleet, wait_until):
    encoder = apple.StateEncoder(velocity=True)
    simulator = simulator_thread.robot.simulator
    env = apple.JackalEnv(fleet=fleet(waypoints=[(-2, 8)]), encoder=encoder, period=0.3)
    env.reset()
    env.step(np.zeros(8))
    simulator_thread.is_running = False

    def are_states_equal():
        velocity = np.array([simulator_thread.state["odom"].item()[3:]])
        angles = simulator.robot.lidar.angles
        direct = apple.Readings(simulator.ranges, angles, simulator.plans(30), velocity)
        over_ros = env.batch.fleet.observe(encoder)[0]
        return velocity.any() and np.allclose(over_ros, encoder.encode(direct), 0, 1e-5)

    wait_until(are_states_equal)
    simulator_thread.is_running = True


def test_episodes_alternate_between_waypoints_and_closing_stops_the_robot(
    simulator_thread, fleet, wait_until
):
    env = apple.JackalEnv(fleet=fleet(waypoints=[(0, 3)]), period=0.2)
    action = env.space.to_unit([[1.5, 1.5, 6, 20, 0.1, 0.75, 1.0, 0.3]])[0]
    goals = []
    for _ in range(2):
        env.reset()
        goals.append(env.batch.fleet.goal())
        while not any((result := env.step(action))[2:4]):
            assert result[4]["parameters"][0] == pytest.approx(1.5)
        assert result[4]["outcome"] == apple.Outcome.SUCCEEDED
        assert result[4]["remaining"] <= 1
    np.testing.assert_allclose(goals, [(0, 3), (0, 0)], atol=0.01)
    env.close()
    wait_until(lambda: simulator_thread.state["odom"]["v"] == 0)
    defaults = attrs.asdict(apple.PlannerSettings())
    assert simulator_thread.robot.simulator.get_parameters([*defaults])[0].tolist() == [
        *defaults.values()
    ]


def test_without_a_goal_or_sensors_nothing_is_rated(simulator_thread, fleet, ros, wait_until):
    robot = fleet(stale_after=0.7, block=False)
    learner = apple.AppleLearner(apple.JackalVectorEnv(fleet=robot, period=0.1))
    learner.start()
    learner.advance(100)
    assert (learner.signals, robot.problem()) == (0, "move_base has no goal.")
    simple = ros.Publisher("/move_base_simple/goal", ros.PoseStamped, queue_size=1, latch=True)
    simple.publish(create_pose_message("odom", (0, 10, 0)))
    wait_until(lambda: learner.advance(100) or learner.signals >= 2)
    assert robot.goal() == (0, 10)
    simulator_thread.is_running = False
    wait_until(lambda: "No usable data" in robot.problem())
    rated = learner.signals
    learner.advance(100)
    learner.advance(100)
    assert learner.signals == rated
    simulator_thread.is_running = True
    wait_until(lambda: learner.advance(100) or learner.signals > rated)
    simple.unregister()


def test_steering_by_hand_and_into_a_wall(ros, start_command, wait_until):
    simulator = start_command(
        "ros-sim", "--planner", "--wall-time", env={"ROS_NAMESPACE": "/manual"}
    )
    assert "Simulating" in simulator.stderr.readline()
    options = apple.RosOptions("/manual/move_base", max_speed=2, stale_after=30, timeout=30)
    with contextlib.closing(apple.RosFleet(options=options, waypoints=[(0, 10)])) as robot:

        def get_velocity():
            return robot.sense(0).velocity[0].tolist()

        robot.reset([0], np.random.default_rng())
        wait_until(lambda: robot.steer((0, 0)) or not any(get_velocity()))
        assert "by hand" in robot.problem()
        robot.steer(None)
        wait_until(lambda: not robot.problem() and get_velocity()[0] > 0)
        wait_until(lambda: robot.steer((-9, 0)) or get_velocity()[0] < 0)
        wait_until(lambda: not any(get_velocity()))  # Nobody renews the command.

        wait_until(
            lambda: robot.steer((-9, 0)) or robot.start(0.1) or robot.wait() or robot.status()[0]
        )
        assert robot.status().outcome[0] == apple.Outcome.COLLIDED
        robot.steer(None)
        robot.reset([0], np.random.default_rng())
        assert not robot.problem()
        wait_until(lambda: robot.steer((0, 9)) or get_velocity()[1] == pytest.approx(1.57))


def test_on_a_map_it_stands_in_for_map_server_and_amcl(
    ros, start_command, subscribe_json, wait_until, tmp_path
):
    Image.new("L", (60, 40), 254).save(tmp_path / "room.pgm")
    keys = "image: room.pgm\nresolution: 0.1\norigin: [10, 20, 0]\nstart: [11, 22]\ngoal: [13, 22]"
    (tmp_path / "room.yaml").write_text(keys)
    options = "--planner", "--wall-time", "--worlds", tmp_path / "room.yaml"
    # Sent before the simulator starts, so that it arrives at the earliest possible moment.
    goal = ros.Publisher("/room/move_base_simple/goal", ros.PoseStamped, queue_size=1, latch=True)
    goal.publish(create_pose_message("map", (13, 22, 0)))
    simulator = start_command("ros-sim", *options, "/tf:=/room/tf", env={"ROS_NAMESPACE": "/room"})
    assert "[13.0, 22.0] in map" in simulator.stderr.readline()
    maps = []
    translations = {}
    episode = subscribe_json("/room/apple_sim/episode")

    def handle_tf(message):
        translations.update({x.child_frame_id: x.transform.translation for x in message.transforms})

    endpoints = [
        ros.Subscriber("/room/map", ros.OccupancyGrid, maps.append),
        ros.Subscriber("/room/tf", ros.TFMessage, handle_tf),
        goal,
    ]
    wait_until(lambda: maps and "odom" in translations)
    wait_until(lambda: episode()["outcome"] == "succeeded")
    assert (translations["odom"].x, translations["odom"].y) == pytest.approx((11, 22), abs=0.2)
    assert (maps[0].info.origin.position.x, maps[0].data.count(0)) == (9, 60 * 40)
    for endpoint in endpoints:
        endpoint.unregister()


def test_close_waypoints_are_refused(fleet):
    with pytest.raises(apple.InputError, match="over 2 m apart"):
        fleet(waypoints=[(0, 1)])


def test_the_planner_serves_the_recorded_parameters(simulator_thread, ros, shared):
    from dynamic_reconfigure.client import Client

    recorded = json.loads((shared / "move_base" / "ros_interface.json").read_text())
    for name, parameters in recorded["dynamic_reconfigure"].items():
        if name.endswith(("TrajectoryPlannerROS", "inflater_layer")):
            client = Client(name, timeout=60)
            served = {x["name"]: x["type"] for x in client.get_parameter_descriptions(60)}
            values = client.get_configuration(60)
            assert served == {x["name"]: x["type"] for x in parameters}
            assert {x: values[x] for x in served} == {x["name"]: x["value"] for x in parameters}
            client.close()


def test_the_planner_publishes_its_footprint(simulator_thread, ros):
    for scope in ("global", "local"):
        costmap = ros.get_parameter(f"/move_base/{scope}_costmap")
        assert (costmap["footprint_padding"], costmap["resolution"]) == (0.1, 0.05)
        assert "[0.21, 0.165]" in costmap["footprint"]


def test_it_refuses_to_run_beside_another_robot(simulator_thread, cli):
    assert "already publishes /front/scan" in cli("ros-sim", "--wall-time")[1]


def test_a_deployed_run_survives_a_restart_of_move_base(
    ros, start_command, run, subscribe_json, wait_until
):
    env = {"ROS_NAMESPACE": "/jackal"}
    get_choice = subscribe_json("/jackal/apple/choices")
    goals = GoalClient("/jackal/move_base", "/jackal/move_base")
    speed = "/jackal/move_base/TrajectoryPlannerROS/max_vel_x"
    process = start_command("deploy", run, "--max-speed", 1.5, "--wait", 90, env=env)
    for launch_index in range(2):
        simulator = start_command("ros-sim", "--planner", "--wall-time", env=env)
        assert "Simulating" in simulator.stderr.readline()
        start_time = ros.get_time()
        stop_event = threading.Event()

        def send_goals(stop_event=stop_event):
            while not stop_event.wait(1.0):
                goals.send_goal(create_pose_message("odom", (0, 10, 0)))

        threading.Thread(target=send_goals, daemon=True).start()
        while (choice := get_choice())["stamp"] < start_time:
            pass
        stop_event.set()
        assert choice["accepted"]["max_vel_x"] == 1.5
        wait_until(lambda: ros.get_parameter(speed) == 1.5)
        if not launch_index:
            simulator.kill()
            simulator.wait()
            wait_until(lambda: ros.get_parameter(speed) == 0.5)  # What the next start loads.
    process.terminate()
    assert process.wait(90) == 0
    assert ros.get_parameter(speed) == 0.5


def test_training_on_simulated_time(ros, start_command, tmp_path):
    with private_master(tmp_path) as env:
        simulator = start_command("ros-sim", "--planner", "--speed", 4, env=env)
        assert "Simulating" in simulator.stderr.readline()
        options = ("--waypoint", "0,10", "--signals", 8, "--stale-after", 30)
        training = start_command(
            "train", "paper_continuous", "--ros", *options, cwd=tmp_path, env=env
        )
        stdout, stderr = training.communicate(timeout=180)
        assert "Next: apple deploy runs/paper_continuous" in stdout, stderr
        assert "held to 0.5" in stderr
        master = ros.Master("/tests", env["ROS_MASTER_URI"])
        assert master.getParam("/use_sim_time")
        assert master.getParam("/move_base/TrajectoryPlannerROS/vx_samples") == 6
        assert master.getParam("/move_base/local_costmap/inflater_layer/inflation_radius") == 0.3
        simulator.terminate()
        assert simulator.wait(90) == 0
        assert not master.getParam("/use_sim_time")
    run_directory = tmp_path / "runs" / "paper_continuous"
    assert apple.Run(run_directory).read_metrics()[-1]["signals"] == 8
    policy = apple.load_policy(run_directory)
    assert (len(policy.space), policy.controller) == (8, "TrajectoryPlannerROS")
