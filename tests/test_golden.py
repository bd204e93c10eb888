"""Exact pins of simulated episodes, and of the defaults that stored files depend on.

After an intended change of behaviour, record them again and review the diff of `tests/data`:

    .venv/bin/python tests/test_golden.py
"""

import hashlib
import json
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import pytest

import apple

GOLDEN_PATH = Path(__file__).parent / "data" / "golden.json"
STEP_SECONDS = 0.5
COMMON_YAML = """
plugins:
  - {name: obstacles, type: "costmap_2d::ObstacleLayer"}
  - {name: inflation, type: "costmap_2d::InflationLayer"}
obstacles:
  observation_sources: laser
  laser: {data_type: LaserScan, clearing: true, marking: true}
inflation: {inflation_radius: 0.35, cost_scaling_factor: 5.0}
"""
ROBOT_YAML = {
    "round": """
controller_frequency: 10
planner_frequency: 2
local_costmap: {robot_radius: 0.11, rolling_window: true, width: 3, height: 3}
global_costmap: {robot_radius: 0.11, width: 30, height: 30, resolution: 0.1}
TrajectoryPlannerROS:
  {max_vel_x: 0.22, min_vel_x: 0.08, max_vel_theta: 1.0, min_vel_theta: -1.0, sim_time: 1.5,
   xy_goal_tolerance: 0.15, yaw_goal_tolerance: 0.1, holonomic_robot: false}
""",
    "rollout": """
controller_frequency: 10
controller_patience: 1.0
planner_patience: 1.0
oscillation_timeout: 4.0
conservative_reset_dist: 1.0
local_costmap:
  {footprint: &footprint [[-0.3, -0.2], [-0.3, 0.2], [0.3, 0.2], [0.3, -0.2]],
   rolling_window: true, width: 4, height: 4}
global_costmap: {footprint: *footprint, width: 30, height: 30, resolution: 0.1}
TrajectoryPlannerROS:
  {dwa: false, max_vel_x: 0.6, heading_scoring: true, meter_scoring: true, holonomic_robot: false}
""",
    "rolling": """
planner_frequency: 1
local_costmap: {robot_radius: 0.2, rolling_window: true, width: 4, height: 4}
global_costmap: {robot_radius: 0.2, rolling_window: true, width: 24, height: 24, resolution: 0.1}
TrajectoryPlannerROS: {max_vel_x: 0.8, holonomic_robot: false}
""",
}
FIXED_PARAMETERS = {"max_vel_x": 1.4, "vx_samples": 9, "inflation_radius": 0.2}


class Scenario(NamedTuple):
    robot: str
    world: str
    policy: str
    seed: int = 0
    time_limit: float = 40.0
    goal_radius: float = 1.0

    @property
    def name(self):
        return f"{self.robot}-{self.world}-{self.policy}-{self.seed}"


SCENARIOS = [
    Scenario("jackal", "generated0", "default"),
    Scenario("jackal", "generated0", "default", seed=1),
    Scenario("jackal", "generated290", "default", time_limit=60.0),
    Scenario("jackal", "generated150", "fixed"),
    Scenario("jackal", "generated150", "random"),
    Scenario("jackal", "generated290", "random", seed=1),
    Scenario("jackal", "generated150", "pretrained"),
    Scenario("jackal", "map", "default"),
    Scenario("jackal", "map", "pretrained", seed=1),
    Scenario("jackal", "boxes", "manual"),
    Scenario("jackal", "enclosure", "default"),
    Scenario("jackal", "boxes", "default", goal_radius=0.0),
    Scenario("ideal", "generated150", "default"),
    Scenario("ideal", "boxes", "fixed"),
    Scenario("barn", "generated0", "fixed", seed=2),
    Scenario("barn", "generated290", "random", time_limit=15.0),
    Scenario("round", "map", "default", time_limit=90.0, goal_radius=0.0),
    Scenario("round", "generated150", "random", time_limit=70.0),
    Scenario("rollout", "enclosure", "default"),
    Scenario("rollout", "generated290", "default"),
    Scenario("rollout", "boxes", "random"),
    Scenario("rolling", "generated150", "default"),
    Scenario("rolling", "boxes", "random", seed=1),
]


def create_robots(directory):
    robots = {
        "jackal": apple.Robot(),
        "ideal": apple.Robot().ideal(),
        "barn": apple.Robot().with_rates("barn"),
    }
    for name, text in ROBOT_YAML.items():
        (directory / name).mkdir()
        (directory / name / "costmap_common.yaml").write_text(COMMON_YAML)
        (directory / name / "move_base.yaml").write_text(text)
        with warnings.catch_warnings(action="ignore", category=apple.RobotWarning):
            robots[name] = apple.read_robot(directory / name)
    # These files have no static layer, which localisation needs.
    move_base = attrs.evolve(robots["round"].move_base, static_map=True)
    robots["round"] = attrs.evolve(robots["round"], move_base=move_base)
    return robots


def create_world(name):
    if name.startswith("generated"):
        return apple.load_worlds()[int(name.removeprefix("generated"))]
    if name == "map":  # Two rooms with a door between them.
        solid = np.ones((100, 140), bool)
        solid[2:-2, 2:68] = solid[2:-2, 72:-2] = solid[60:84, 68:72] = False
        occupancy_map = apple.OccupancyMap(solid=solid)
        return apple.World(name=name, map=occupancy_map, start=(1.2, 1.2, 0.0), goal=(5.5, 1.5))
    boxes = {
        "boxes": [(2.0, 0.1, 0.4, 0.5, 1.0), (4.0, -1.5, 0.0, 1.0, 0.6), (4.2, 1.9, 1.0, 0.8, 0.4)],
        "enclosure": [
            (1.5, 0.0, 0.0, 0.2, 2.6),
            (-1.5, 0.0, 0.0, 0.2, 2.6),
            (0.0, 1.2, 0.0, 3.2, 0.2),
            (0.0, -1.2, 0.0, 3.2, 0.2),
        ],
    }
    return apple.World(name=name, boxes=boxes[name], start=(0.0, 0.0, 0.0), goal=(6.0, 0.5))


def create_policy(name, robot):
    if name == "pretrained":
        return apple.load_policy("pretrained")
    if name == "random":
        return apple.RandomPolicy(apple.fit_space(apple.ParameterSpace(), robot))
    return apple.FixedPolicy(FIXED_PARAMETERS if name == "fixed" else {})


def run_episode(scenario, robot, recorded_choices=None):
    """Return an episode's record and its simulator.

    A network's output depends on the BLAS library. It is therefore compared with
    ``recorded_choices`` within a tolerance, and the robot drives with the recorded values.
    """
    policy = create_policy(scenario.policy, robot)
    rules = apple.Rules(time_limit=scenario.time_limit, goal_radius=scenario.goal_radius)
    fleet = apple.SimulatedFleet([create_world(scenario.world)], 1, policy.space, robot, rules, 1)
    simulator = fleet.simulator
    simulator.reset(0, 0, scenario.seed)
    simulator.advance(0)
    policy.reset(0, scenario.seed)
    digest = hashlib.sha256()
    choices = []
    speeds = []
    while fleet.status().outcome[0] == apple.Outcome.RUNNING:
        parameters = policy.select(fleet.observe(policy.encoder)[0])
        if scenario.policy == "pretrained":
            choice = [float(f"{value:.5g}") for value in parameters[0]]
            if recorded_choices is not None:
                choice = recorded_choices[len(choices)]
                assert parameters[0] == pytest.approx(choice, rel=1e-3, abs=1e-5)
            choices.append(choice)
            parameters = policy.space.snap(np.array([choice]))
        fleet.planner.set_parameters(parameters)
        if scenario.policy == "manual":  # Reverse, hand back to the planner, then hit a box.
            commands = {0: (-0.3, 0.2), 1: None, 2: (0.8, -0.05)}
            simulator.steer(0, commands[min(len(speeds) // 20, 2)])
        for _ in range(simulator.cycles(STEP_SECONDS)):
            simulator.advance(simulator.period)
            x, y, yaw, speed, turn_rate = simulator.state["truth"][0].item()
            digest.update(np.array([x, y, yaw, speed, turn_rate]).tobytes())
            digest.update(simulator.ranges[0].astype(np.float64).tobytes())
            speeds.append(speed)
    record = {
        "outcome": apple.Outcome(fleet.status().outcome[0]).name.lower(),
        "time": float(simulator.state["time"][0]),
        "final_pose": [x, y, yaw],
        "reverse_cycle_count": sum(speed < -0.01 for speed in speeds),
        "digest": digest.hexdigest()[:32],
    }
    return record | ({"choices": choices} if choices else {}), simulator


def describe_space(space):
    return {
        "bounds": list(space.bounds.items()),  # A list, since the order is that of the columns.
        "integers": space.integers,
        "pace": space.pace,
        "library": space.paper_sets,
    }


def collect_settings(robots):
    """Return the defaults, the presets' spaces and the fitted spaces, as JSON values."""
    settings = {"Robot": attrs.asdict(apple.Robot()), "Rules": attrs.asdict(apple.Rules())}
    spaces = {name: apple.load_config(name).experiment().space for name in apple.presets()}
    for name, space in spaces.items():
        settings[f"preset {name}"] = describe_space(space)
    for robot_name in ROBOT_YAML:
        robot = robots[robot_name]
        settings[f"rules for {robot_name}"] = attrs.asdict(apple.fit_rules(robot))
        for name in ("paper_discrete", "recommended", "tune"):
            fitted_space = apple.fit_space(spaces[name], robot)
            settings[f"{name} for {robot_name}"] = describe_space(fitted_space)
    return json.loads(json.dumps(settings))


def record_golden_data():
    with tempfile.TemporaryDirectory() as directory:
        robots = create_robots(Path(directory))
    entries = collect_settings(robots)
    for scenario in SCENARIOS:
        entries[scenario.name] = run_episode(scenario, robots[scenario.robot])[0]
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items()]
    GOLDEN_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@pytest.fixture(scope="module")
def golden():
    return json.loads(GOLDEN_PATH.read_text())


@pytest.fixture(scope="module")
def robots(tmp_path_factory):
    return create_robots(tmp_path_factory.mktemp("robots"))


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_episode_matches_golden_record(scenario, robots, golden):
    expected = golden[scenario.name]
    record, _ = run_episode(scenario, robots[scenario.robot], expected.get("choices"))
    assert record == expected


def test_settings_match_golden_record(robots, golden):
    episode_names = {scenario.name for scenario in SCENARIOS}
    expected = {name: entry for name, entry in golden.items() if name not in episode_names}
    assert collect_settings(robots) == expected


def test_scenarios_cover_outcomes_escape_recoveries_and_final_turn(robots, golden):
    outcomes = {golden[scenario.name]["outcome"] for scenario in SCENARIOS}
    assert outcomes == {"succeeded", "collided", "timeout"}
    assert golden["jackal-generated290-default-0"]["reverse_cycle_count"] > 0

    move_base = robots["rollout"].move_base
    assert move_base.recovery_clears and not move_base.dwa
    assert robots["rolling"].move_base.global_rolling_window
    scenarios = {scenario.name: scenario for scenario in SCENARIOS}
    for name in ("jackal", "rollout"):
        _, simulator = run_episode(scenarios[f"{name}-enclosure-default-0"], robots[name])
        assert simulator.get_episode_metrics(0).recovery_count > 0

    _, simulator = run_episode(scenarios["round-map-default-0"], robots["round"])
    assert simulator.get_odom_origin(0) is not None
    assert simulator.get_goal_status(0).name == "REACHED"


if __name__ == "__main__":
    record_golden_data()
