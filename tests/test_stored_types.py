"""A wrongly typed stored value is reported as file damage, and a bug in the reader is not."""

import contextlib
import json
import shutil
import sqlite3

import numpy as np
import pytest

import apple
from apple import InputError, files
from apple.evaluation.studies import jobs
from apple.methods.training.checkpoint import Checkpoint
from apple.robots.serialization import deserialize_robot, flatten_robot
from apple.robots.stored_controller import deserialize_controller, serialize_controller

JSON_VALUES = (None, True, 7, "text", [], [[1]], [None], {"key": []})


class StationaryController(apple.BatchController):
    def get_parameter_specs(self):
        return (apple.ParameterSpec("gain", "weight", (0.0, 1.0), 0.5, ros_aliases=("k",)),)

    def compute_velocity_commands(self, inputs, parameters):
        return np.zeros((len(parameters), 3))


@pytest.fixture
def copy_sample(shared, tmp_path):
    return lambda name: shutil.copytree(shared / "format_v1" / name, tmp_path / name)


def generate_mutations(document):
    """Yield copies of `document` in which one node is replaced by a value of another type."""
    valid_types = (int, float) if type(document) is float else (type(document),)
    yield from (value for value in JSON_VALUES if type(value) not in valid_types)
    if isinstance(document, dict):
        for key, child in document.items():
            yield from (document | {key: value} for value in generate_mutations(child))
    elif isinstance(document, list) and document:
        yield from ([value, *document[1:]] for value in generate_mutations(document[0]))


def execute_sql(run_directory, statement):
    with contextlib.closing(sqlite3.connect(run_directory / "log.sqlite")) as database, database:
        database.execute(statement)


@pytest.mark.parametrize("error_type", [TypeError, AttributeError])
def test_bug_in_reader_propagates(copy_sample, monkeypatch, error_type):
    def raise_error(*arguments):
        raise error_type("bug")

    monkeypatch.setattr(apple.TrainedPolicy, "select", raise_error)
    with pytest.raises(error_type, match="bug"):
        apple.TrainedPolicy.load(copy_sample("tune"))


def test_wrongly_typed_policy_value_is_reported_as_damage(copy_sample):
    path = copy_sample("paper_discrete") / "policy.json"
    for document in generate_mutations(json.loads(path.read_text())):
        path.write_text(json.dumps(document))
        with pytest.raises(InputError, match="is damaged"):
            apple.TrainedPolicy.load(path.parent)


@pytest.mark.parametrize("key", [*flatten_robot(apple.Robot()), "Robot.planner"])
def test_robot_value_of_any_type_loads_or_raises_input_error(key):
    rejected_count = 0
    for value in JSON_VALUES:
        try:
            deserialize_robot({key: value})
        except InputError:
            rejected_count += 1
    assert rejected_count >= len(JSON_VALUES) - 2


@pytest.mark.parametrize("footer", ["[]", '{"format": null}', '{"format": 1, "robot": 7}'])
def test_wrongly_typed_tuned_file_footer_is_reported_as_damage(copy_sample, footer):
    path = copy_sample("tune") / "parameters.yaml"
    path.write_text(path.read_text().split('{"format"')[0] + footer)
    with pytest.raises(InputError, match=r"parameters\.yaml is damaged"):
        apple.load_policy(path)


@pytest.mark.parametrize("change", [{"signals": None}, {"chunks": [7]}, {"rows": {}}])
def test_wrongly_typed_checkpoint_value_is_reported_as_damage(copy_sample, change):
    directory = copy_sample("tune") / "checkpoint"
    arrays, metadata = files.read_arrays(directory / "learner.safetensors", 1)
    notes = json.dumps(json.loads(metadata["notes"]) | change)
    files.write_arrays(directory / "learner.safetensors", arrays, 1, notes=notes)
    with pytest.raises(InputError, match=r"is damaged .*must be of type"):
        Checkpoint(directory).read_signal_count()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE session SET settings = '7'",
        "UPDATE session SET settings = json_set(settings, '$.parameters', 7)",
        "UPDATE decisions SET parameters = 'null'",
        "UPDATE readings SET arrays = 7",
    ],
)
def test_wrongly_typed_log_value_is_reported_as_damage(copy_sample, statement):
    run_directory = copy_sample("teach")
    execute_sql(run_directory, statement)
    with (
        pytest.raises(InputError, match=r"is damaged .*must be of type"),
        contextlib.closing(apple.RatingLog(run_directory)) as log,
    ):
        list(log.decisions())


def test_demonstration_with_missing_or_unknown_array_is_reported_as_damage(copy_sample):
    path = copy_sample("demonstrations") / "1.safetensors"
    arrays, metadata = files.read_arrays(path, 1)
    for stored_arrays in ({"times": arrays["times"]}, arrays | {"extra": arrays["times"]}):
        files.write_arrays(path, stored_arrays, 1, kind=metadata["kind"])
        with pytest.raises(InputError, match=r"is damaged .*(is missing|unknown key)"):
            apple.Demonstration.load(path)


@pytest.mark.parametrize("change", [{"bound": 7}, {"values": []}, {"values": {"Lidar.beams": 7}}])
def test_wrongly_typed_study_cell_value_is_reported_as_damage(copy_sample, change):
    directory = copy_sample("study")
    path = directory / "cells" / "default" / "cell.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=r"cell\.json is damaged .*must be of type"):
        apple.run_study(apple.Config((directory / "study.gin").read_text()), directory)


@pytest.mark.parametrize("content", [None, 7, [[1]]])
def test_read_json_rejects_content_that_is_not_an_object(tmp_path, content):
    (tmp_path / "run.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"is damaged .*must be of type dict"):
        files.read_json(tmp_path / "run.json", 1)


def test_wrongly_typed_controller_spec_raises_input_error():
    description = serialize_controller(StationaryController())
    assert isinstance(deserialize_controller(description), StationaryController)
    for spec in generate_mutations(description["parameters"][0]):
        with pytest.raises(InputError, match=r"parameters\.0.* in Robot\.planner"):
            deserialize_controller(description | {"parameters": [spec]})


@pytest.mark.parametrize("contents", ["[]", '{"training": {"wall": "1", "cpu": 1}}', "{"])
def test_reevaluation_rejects_invalid_seconds_file(copy_sample, contents):
    trained_files = jobs.read_files(copy_sample("study") / "cells" / "recommended-seed0")
    job = jobs.Job(
        name="first",
        config="",
        control=None,
        training_worlds=b"",
        evaluation_worlds=b"",
        runs=1,
        evaluation_seed=0,
        trained_files=trained_files | {"seconds.json": contents.encode()},
    )
    assert jobs.run_job(job, 1).startswith("The cell first is damaged")
