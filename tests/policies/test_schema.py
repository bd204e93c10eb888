"""The keys of ``policy.json``."""

import dataclasses
import json

import numpy as np
import pytest

import apple
from apple import InputError

ENCODER = apple.StateEncoder(8, 3.0, 2, 4.0, 0.5, velocity=True, parameters=True)


class StationaryController(apple.BatchController):
    def get_parameter_specs(self):
        return (apple.ParameterSpec("max_vel_x", "linear_speed", (0.0, 2.0), 0.5),)

    def compute_velocity_commands(self, inputs, parameters):
        return np.zeros((len(parameters), 3))


@pytest.fixture
def document(tmp_path):
    """Save a policy to ``tmp_path``, and return the contents of its ``policy.json``."""
    space = apple.ParameterSpace({"max_vel_x": (0.2, 2.0)}).with_pace(0.5)
    space.paper_sets["slow"] = {"max_vel_x": 0.3}
    policy = apple.TrainedPolicy("fixed", {"values": np.array([1.0])}, space, ENCODER, 1.0)
    policy.robot = apple.Robot(planner=StationaryController())
    policy.save(tmp_path)
    return json.loads((tmp_path / "policy.json").read_text())


def load_document(directory, document):
    (directory / "policy.json").write_text(json.dumps(document, sort_keys=True))
    return apple.load_policy(directory)


def test_save_preserves_every_encoder_field_and_the_space(tmp_path, document):
    assert document["encoder"] == dataclasses.asdict(ENCODER)
    policy = load_document(tmp_path, document)
    assert policy.encoder == ENCODER
    assert policy.space.pace == 0.5
    assert policy.space.paper_sets == {"slow": {"max_vel_x": 0.3}}


@pytest.mark.parametrize(
    ("section_path", "key", "expected_message"),
    [
        ((), "peroid", "unknown key 'peroid' in policy.json. Did you mean 'period'"),
        (("space",), "log_scale", "unknown key 'space.log_scale'"),
        (("space", "bounds"), "sim_time", "unknown key 'space.bounds.sim_time'"),
        (("encoder",), "history", "unknown key 'encoder.history'"),
        (("paper_sets", 0, 1), "sim_time", "unknown key 'paper_sets.slow.sim_time'"),
        (("robot",), "Lidar.colour", "Unknown robot setting 'Lidar.colour'"),
        (("robot", "Robot.planner"), "version", "unknown key 'robot.Robot.planner.version'"),
        (("robot", "Robot.planner", "parameters", 0), "unit", "unknown key '.*parameters.0.unit'"),
    ],
)
def test_load_rejects_unknown_key(tmp_path, document, section_path, key, expected_message):
    section = document
    for component in section_path:
        section = section[component]
    section[key] = 1
    with pytest.raises(InputError, match=expected_message):
        load_document(tmp_path, document)


def test_load_rejects_missing_encoder_key(tmp_path, document):
    del document["encoder"]["max_range"]
    with pytest.raises(InputError, match="'max_range' is missing"):
        load_document(tmp_path, document)
