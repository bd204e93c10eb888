import pytest

from apple.robots.ros1.reader import parse_robot_files

ROBOT_FILES = {
    "costmap_common.yaml": """\
footprint: [[-0.15, -0.12], [-0.15, 0.12], [0.1, 0.12], [0.1, -0.12]]
plugins:
  - {name: obstacles, type: "costmap_2d::ObstacleLayer"}
  - {name: cushion, type: "costmap_2d::InflationLayer"}
obstacles:
  observation_sources: laser
  laser: {data_type: LaserScan, clearing: true, obstacle_range: 2.0}
cushion:
  inflation_radius: 0.4
""",
    "costmaps.yaml": """\
local_costmap: {rolling_window: true, width: 3, height: 3}
global_costmap: {width: 24, height: 24, resolution: 0.1}
""",
    "planner.yaml": """\
controller_frequency: 10
planner_frequency: 0.5
TrajectoryPlannerROS:
  max_vel_x: 0.2
  min_vel_x: 0.05
  max_vel_theta: 1.2
  min_vel_theta: -1.2
  vx_samples: 4
  pdist_scale: 0.5
  meter_scoring: true
  holonomic_robot: false
""",
}


@pytest.fixture
def robot_directory(tmp_path):
    """The parameter files of a small, slow robot. Reading them emits no warning."""
    robot_directory = tmp_path / "mon rôbot"
    robot_directory.mkdir()
    for name, text in ROBOT_FILES.items():
        (robot_directory / name).write_text(text)
    return robot_directory


@pytest.fixture
def read_with_overrides(robot_directory, tmp_path):
    """Return a function that reads that robot, followed by a file of override YAML."""

    def read_with_overrides(text=""):
        (tmp_path / "more.yaml").write_text(text)
        return parse_robot_files([robot_directory, tmp_path / "more.yaml"])

    return read_with_overrides
