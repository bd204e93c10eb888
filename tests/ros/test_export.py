import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import apple
from apple.files import read_yaml
from apple.runtime.connection import RobotConnection
from apple.runtime.standalone import ExportedPolicy

SOURCE = Path(apple.__file__).parent
SELECT_SCRIPT = """
import json, sys
import numpy as np
from apple.runtime.encoder import Readings
from apple.runtime.standalone import ExportedPolicy

assert sys.version_info[:2] == (3, 8)
policy = ExportedPolicy(".")
inputs = dict(np.load(sys.argv[1]))
unit = policy.space.to_unit(inputs.pop("values"))
print(json.dumps(policy.select(policy.encoder.encode(Readings(**inputs), unit)).tolist()))
"""


@pytest.fixture(scope="session")
def python38():
    """The command for Python 3.8 with Noetic's NumPy, and no trace of this checkout."""
    python = SOURCE.parent / ".venv" / "python38" / "bin" / "python"
    if not python.exists():
        pytest.skip("needs Python 3.8; run .ci/python38")
    return [python, "-E"]


def create_contextual_learner(env):
    """Return an APPLI learner with one intervention in a narrow corridor and one in a wide one."""
    times = np.arange(20) / 10
    angles = np.linspace(-2.35, 2.35, 360)
    demonstrations = [
        apple.Demonstration(
            kind="slow",
            times=times,
            odometry=np.outer(times, [speed, 0, 0, 0, 0]) + np.array([0, 0, 0, speed, 0]),
            ranges=np.tile(width / 2 / abs(np.sin(angles)), (20, 1)),
            angles=angles,
            commands=np.tile([speed, 0], (20, 1)),
            goal=(15, 0),
        )
        for speed, width in ((0.25, 1.2), (1.4, 8.0))
    ]
    imitator = apple.Imitator(generations=1)
    return apple.AppliLearner(env, demonstrations, imitator=imitator, confidence=0.0)


def select_with_torch(learner, states):
    if isinstance(learner, apple.AppleLearner):
        return learner.policy.select(states)
    scans = torch.tensor(states[:, : learner.env.encoder.sectors])
    contexts = learner.classifier(scans).argmax(dim=1).numpy()
    assert set(contexts) == {0, 1}
    return learner.freeze().network.arrays["sets"][contexts + 1]


@pytest.mark.parametrize("kind", ["GaussianSACPolicy", "LibraryPolicy", "contextual"])
def test_choices_on_python_38_equal_torchs(kind, python38, worlds, tmp_path):
    encoder = apple.StateEncoder(pool=4, velocity=True, parameters=True)
    env = apple.JackalVectorEnv(16, worlds, encoder=encoder)
    if kind == "contextual":
        learner = create_contextual_learner(env)
    else:
        learner = apple.AppleLearner(env, policy=getattr(apple, kind), batch_size=32)
    apple.train(learner, 2000 if kind == "contextual" else 160, tmp_path / "run")
    out = apple.export_policy(tmp_path / "run", tmp_path / "out")
    env.reset(seed=0)
    _, readings = env.fleet.observe(encoder)
    widths = np.linspace(1, 9, 16)[:, None]
    readings = readings._replace(ranges=widths / 2 / abs(np.sin(readings.angles)))
    values = env.fleet.planner.read()
    np.savez(tmp_path / "inputs.npz", values=values, **readings._asdict())
    command = [*python38, "-c", SELECT_SCRIPT, tmp_path / "inputs.npz"]
    expected = select_with_torch(learner, encoder.encode(readings, env.space.to_unit(values)))
    stdout = subprocess.check_output(command, cwd=out)
    np.testing.assert_allclose(json.loads(stdout), expected, 0, 1e-5)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_export_runs_and_restores_on_python_38(
    signal_number, wait_until, python38, run, create_robot, subscribe_json, cli, tmp_path
):
    assert cli("export", run, "--out", "out")[0] == 0
    for path in (SOURCE / "runtime").rglob("*.py"):
        assert Path("out/apple", path.relative_to(SOURCE)).read_bytes() == path.read_bytes()
    robot = create_robot()
    get_choice = subscribe_json("/apple/choices")
    options = ["--move-base", robot.move_base, "--max-speed", "1.5", "--stale-after", "30"]
    with subprocess.Popen([*python38, "out/deploy", *options, "__log:=" + os.devnull]) as process:
        try:
            assert get_choice()["accepted"]["max_vel_x"] == 1.5
        finally:
            process.send_signal(signal_number)
    assert process.returncode == (0 if signal_number == signal.SIGTERM else -signal.SIGKILL)
    wait_until(lambda: robot.get_values() == robot.originals)


def test_a_fixed_set_exports_as_move_base_yaml(cli, tmp_path):
    Path("set.yaml").write_text("max_vel_theta: 2\nvx_samples: 9\ninflation_radius: 0.3\n")
    assert cli("export", "set.yaml", "--inflation-layer", "puffer")[0] == 0
    layer = {"inflation_radius": 0.3, "puffer": {"inflation_radius": 0.3}}
    assert read_yaml(Path("exports/set/move_base.yaml")) == {
        "TrajectoryPlannerROS": {"max_vel_theta": 2, "min_vel_theta": -2, "vx_samples": 9},
        "global_costmap": layer,
        "local_costmap": layer,
    }
    assert ExportedPolicy("exports/set").select(np.zeros((1, 721))).tolist() == [[2, 9, 0.3]]
    assert "not an empty directory" in cli("export", "set.yaml")[1]


def test_truncated_export_raises_input_error(run, tmp_path):
    weights = apple.export_policy(run, tmp_path / "out") / "weights.npz"
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(apple.InputError, match="not a complete export"):
        ExportedPolicy(tmp_path / "out")


def test_export_stores_the_lidar_offset(run, tmp_path):
    policy = apple.load_policy(run)
    policy.robot = apple.Robot(lidar=apple.Lidar(offset=-0.2))
    policy.save(tmp_path / "run")
    assert (
        ExportedPolicy(apple.export_policy(tmp_path / "run", tmp_path / "out")).profile.lidar_offset
        == -0.2
    )


def test_format_1_export_keeps_its_aliases_mirroring_and_options(
    run, create_robot, wait_until, tmp_path
):
    path = apple.export_policy(run, tmp_path / "out") / "export.json"
    stored = json.loads(path.read_text())
    format_1_keys = ("kind", "period", "lidar_offset", "planner", "parameters", "encoder")
    path.write_text(json.dumps({"format": 1} | {key: stored[key] for key in format_1_keys}))
    profile = ExportedPolicy(path.parent).profile
    for planner_name, expected in (
        ("TrajectoryPlannerROS", {"max_vel_x": 1.5, "min_vel_theta": -2.0}),
        ("OldPlannerROS", {"max_rot_vel": 2.0, "pdist_scale": 0.9}),
    ):
        robot = create_robot(planner_name)
        options = robot.create_options(max_speed=1.5, max_turn_rate=2.0)
        with contextlib.closing(RobotConnection(profile, options)) as connection:
            request = {"max_vel_x": 2.0, "max_vel_theta": 3.0, "path_distance_bias": 0.9}
            wait_until(lambda request=request: connection.apply(request))
            assert expected.items() <= robot.get_values()["planner"].items()


def test_values_of_another_controller_are_exported_for_that_controller(cli):
    Path("dwa.yaml").write_text("DWAPlannerROS: {path_distance_bias: 32.0, min_vel_theta: 0.2}")
    assert cli("export", "dwa.yaml")[0] == 0
    assert ExportedPolicy("exports/dwa").profile.required_controller_name == "DWAPlannerROS"
    assert not Path("exports/dwa/move_base.yaml").exists()


def test_export_of_an_unfinished_run_is_marked(tmp_path, caplog):
    space = apple.ParameterSpace({"max_vel_x": (0.2, 0.4)})
    policy = apple.TrainedPolicy("fixed", {"values": space.low}, space, apple.StateEncoder(), 1.0)
    policy.unfinished = "No generation finished."
    policy.save(tmp_path / "run")
    directory = apple.export_policy(tmp_path / "run", tmp_path / "out")
    assert "is unfinished. No generation finished." in caplog.text
    assert (directory / "move_base.yaml").read_text().startswith("# UNFINISHED.")
    caplog.clear()
    ExportedPolicy(directory)
    assert "is unfinished. No generation finished." in caplog.text
