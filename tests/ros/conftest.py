import itertools
import json
import math
import queue
import threading

import numpy as np
import pytest

import apple
from apple.ros.sim_planner import start_reconfigure_server
from apple.runtime import process as runtime_process
from apple.runtime.ros1.goals import create_pose_message
from apple.runtime.transforms import set_planar_pose

PLANNERS = {
    "TrajectoryPlannerROS": {
        "max_vel_x": (0.5, 0.0, 20.0),
        "min_vel_x": (0.1, 0.0, 20.0),
        "max_vel_theta": (1.57, 0.0, 20.0),
        "min_vel_theta": (-1.57, -20.0, 0.0),
        "acc_lim_x": (10.0, 0.0, 20.0),
        "vx_samples": (6, 1, 300),
        "vtheta_samples": (20, 1, 300),
        "occdist_scale": (0.1, 0.0, 5.0),
        "path_distance_bias": (0.75, 0.0, 5.0),
        "goal_distance_bias": (1.0, 0.0, 5.0),
    },
    "OldPlannerROS": {
        "max_vel_x": (0.5, 0.0, 20.0),
        "max_rot_vel": (1.0, 0.0, 20.0),
        "pdist_scale": (0.6, 0.0, 5.0),
        "gdist_scale": (0.8, 0.0, 1.2),
    },
    "DWAPlannerROS": {
        "path_distance_bias": (32.0, 0.0, math.inf),
        "max_vel_x": (0.55, -math.inf, math.inf),
        "max_vel_trans": (0.55, 0.0, math.inf),
        "max_vel_theta": (1.0, 0.0, math.inf),
        "min_vel_theta": (0.4, 0.0, math.inf),
        "vth_samples": (20, 1, 2**31 - 1),
    },
    "UnknownPlanner": {
        "vx_max": (0.5, -10.0, 10.0),
        "desired_linear_vel": (0.4, 0.0, 10.0),
        "max_speed_xy": (0.6, 0.0, 10.0),
        "max_acceleration": (1.0, 0.0, 10.0),
    },
    "TebLocalPlannerROS": {
        "max_vel_x": (0.4, 0.01, 100.0),
        "max_vel_x_backwards": (0.2, 0.01, 100.0),
        "max_vel_theta": (0.3, 0.01, 100.0),
    },
}
LAYER = {"inflation_radius": (0.3, 0.0, 50.0), "cost_scaling_factor": (10.0, 0.0, 100.0)}
_robot_indices = itertools.count()


class FakeMoveBase:
    """A stationary robot with real parameter servers, and sensors that tests can disable."""

    def __init__(self, ros, planner_name, costmap_parameters):
        self.ros = ros
        self.name = f"fake{next(_robot_indices)}"
        self.move_base = f"/{self.name}/nav"
        self.changed_servers = []
        self.modify_request = lambda config: None
        self.disabled_topics = set()
        self.has_goal = True
        frames = {"global_frame": f"{self.name}/map", "robot_base_frame": f"{self.name}/base"}
        for costmap in ("global_costmap", "local_costmap"):
            ros.set_param(f"{self.move_base}/{costmap}", frames | costmap_parameters)
        self.start_servers(planner_name)
        self.originals = self.get_values()
        self.scan = ros.LaserScan(
            angle_min=-math.radians(135),
            angle_increment=math.radians(1),
            range_min=0.1,
            range_max=10.0,
            ranges=[2.0] * 271,
        )
        self.scan.header.frame_id = f"{self.name}/laser"
        self.odom = ros.Odometry()
        self.transforms = [
            self.create_transform(*pair)
            for pair in (("map", "odom"), ("odom", "base"), ("base", "laser"))
        ]
        self.plan = np.array([[0.0, 0.0], [1.0, 0.0]])
        topics = {
            "scan": (f"/{self.name}/lidar", ros.LaserScan),
            "odom": (f"/{self.name}/wheels", ros.Odometry),
            "tf": ("/tf", ros.TFMessage),
            "plan": (f"{self.move_base}/GlobalPlanner/plan", ros.Path),
            "status": (f"/{self.name}/move_base/status", ros.GoalStatusArray),
        }
        self.publishers = {key: ros.Publisher(*x, queue_size=5) for key, x in topics.items()}
        ros.Subscriber(f"/{self.name}/move_base/goal", ros.MoveBaseActionGoal)
        self.stopped = threading.Event()
        self.thread = threading.Thread(target=self._publish_messages, daemon=True)
        self.thread.start()

    def start_servers(self, planner_name="TrajectoryPlannerROS"):
        """Start the servers, which load their values from the parameter server."""
        self.servers = {}
        for key, path, parameters in (
            ("global", "global_costmap/inflation", LAYER),
            ("local", "local_costmap/puffer", LAYER),
            ("planner", planner_name, PLANNERS[planner_name]),
        ):
            callback = self._create_callback(key)
            self.servers[key] = start_reconfigure_server(
                f"{self.move_base}/{path}", parameters, callback
            )
        plugin_name = f"some_package/{planner_name}"
        self.ros.set_param(f"{self.move_base}/base_local_planner", plugin_name)
        self._node_server = start_reconfigure_server(
            self.move_base, {"base_local_planner": (plugin_name, "", "")}
        )

    def stop_servers(self):
        for server in (self._node_server, *self.servers.values()):
            server.set_service.shutdown()
            server.descr_topic.unregister()
            server.update_topic.unregister()

    def create_transform(self, parent, child, pose=(0, 0, 0)):
        message = self.ros.TransformStamped(child_frame_id=f"{self.name}/{child}")
        message.header.frame_id = f"/{self.name}/{parent}"
        set_planar_pose(message.transform.translation, message.transform.rotation, *pose)
        return message

    def create_options(self, **options):
        long_timeouts = {"timeout": 30, "stale_after": 30, "wait": 30}
        return apple.RosOptions(move_base=self.move_base, **long_timeouts | options)

    def get_values(self):
        return {
            key: {name: value for name, value in server.config.items() if name != "groups"}
            for key, server in self.servers.items()
        }

    def get_speed(self):
        return self.servers["planner"].config["max_vel_x"]

    def set_values(self, key="planner", **values):
        """Change parameters as an operator does."""
        self.servers[key].update_configuration(values)

    def _create_callback(self, key):
        def handle_request(config, level):
            if key in self.servers and config != self.servers[key].config:
                self.modify_request(config)
                self.changed_servers.append(key)
            return config

        return handle_request

    def _publish_messages(self):
        ros = self.ros
        while not self.stopped.wait(0.03):
            if "stamps" not in self.disabled_topics:
                self.scan.header.stamp = ros.Time.now()
            path = ros.Path(poses=[create_pose_message("", (x, y, 0)) for x, y in self.plan])
            path.header.frame_id = f"{self.name}/map"
            goal = ros.GoalStatus(ros.GoalID(id="goal"), 1 if self.has_goal else 3, "")
            messages = {
                "scan": self.scan,
                "odom": self.odom,
                "tf": ros.TFMessage(self.transforms),
                "plan": path,
                "status": ros.GoalStatusArray(status_list=[goal]),
            }
            for key in messages.keys() - self.disabled_topics:
                self.publishers[key].publish(messages[key])


@pytest.fixture
def create_robot(ros):
    """Create a FakeMoveBase with one of PLANNERS. Keywords are parameters of its costmaps."""
    robots = []

    def create_fake_move_base(planner_name="TrajectoryPlannerROS", **costmap_parameters):
        robots.append(FakeMoveBase(ros, planner_name, costmap_parameters))
        return robots[-1]

    yield create_fake_move_base
    for robot in robots:
        robot.stopped.set()
        robot.thread.join()


@pytest.fixture(scope="session")
def wait_until():
    """Assert that a predicate becomes true, with a timeout that suits a loaded machine."""

    def assert_becomes_true(predicate):
        assert runtime_process.wait_until(predicate, 90)

    return assert_becomes_true


@pytest.fixture
def connect(wait_until):
    """Open a RosPlanner on a FakeMoveBase, and wait until it is active."""
    planners = []

    def open_planner(robot, space=None, **options):
        planners.append(apple.RosPlanner(space, robot.create_options(**options)))
        wait_until(lambda: not planners[-1].connection.get_inactive_reason())
        return planners[-1]

    yield open_planner
    for planner in planners:
        planner.close()


@pytest.fixture
def start_command(spawn):
    """Like spawn, but a process that still runs after the test is killed."""
    processes = []

    def start_process(*arguments, **options):
        processes.append(spawn(*arguments, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def deploy(start_command, run):
    """Start `apple deploy` on a FakeMoveBase, in a process group of its own."""

    def start_deployment(robot, *options, policy=run):
        arguments = ("--move-base", robot.move_base, "--stale-after", 30, "--wait", 60)
        return start_command("deploy", policy, *arguments, *options, process_group=0)

    return start_deployment


@pytest.fixture
def subscribe_json(ros):
    """Subscribe to a topic, and return a function that waits for its next JSON message."""
    subscribers = []

    def subscribe(topic):
        messages = queue.Queue()
        subscribers.append(ros.Subscriber(topic, ros.String, messages.put))
        return lambda: json.loads(messages.get(timeout=90).data)

    yield subscribe
    for subscriber in subscribers:
        subscriber.unregister()


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A run directory whose policy requests about 1.7 m/s, and depends on all of its state."""
    space = apple.ParameterSpace()
    encoder = apple.StateEncoder(pool=10, velocity=True, parameters=True)
    weight = np.random.default_rng(0).normal(0, 0.005, (len(encoder.bounds(8)), 8))
    arrays = {"weight0": weight, "bias0": np.full(8, 0.8), "low": space.low, "high": space.high}
    run_directory = tmp_path_factory.mktemp("run")
    apple.TrainedPolicy("squashed", arrays, space, encoder, 0.25).save(run_directory)
    return run_directory
