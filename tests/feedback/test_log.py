import contextlib
import sqlite3
import tempfile
from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import safetensors.numpy

import apple
from apple import InputError, RatingLog
from apple.files import read_csv

SPACE = apple.ParameterSpace()
READINGS = apple.Readings(
    np.full((1, 90), 2.0), np.linspace(-2, 2, 90), np.zeros((1, 5, 2)), np.zeros((1, 2))
)


def write_log(directory, periods, levels=2, parameters=None):
    """Create a log with one decision per ``(presses, watched)`` pair in ``periods``."""
    log = RatingLog.create(directory, SPACE, 0.5, levels)
    for index, (presses, watched) in enumerate(periods):
        values = SPACE.low if parameters is None else parameters[index]
        log.add_decision(READINGS, SPACE.low, values)
        for value in presses:
            log.add_press(value, "@name", "button")
        log.end_decision(watched)
    return log


@hypothesis.settings(max_examples=12)
@hypothesis.given(
    st.lists(
        st.tuples(st.lists(st.sampled_from([0, 0.5, 1]), max_size=2), st.booleans()),
        min_size=1,
        max_size=6,
    ),
    st.integers(0, 3),
)
def test_ratings_use_last_active_press_or_silence_setting(periods, undo_count):
    with tempfile.TemporaryDirectory() as directory:
        log = write_log(Path(directory), periods)
        active_presses = [(i, x) for i, (presses, _) in enumerate(periods) for x in presses]
        for _ in range(undo_count):
            assert log.undo() == (active_presses.pop()[1] if active_presses else None)
        last_presses = dict(active_presses)
        for silence in ("good", "nothing", "same"):
            expected = []
            last_press = np.nan
            for i, (_, watched) in enumerate(periods):
                last_press = last_presses.get(i, last_press)
                silence_rating = {"good": 1, "nothing": np.nan, "same": last_press}[silence]
                expected.append(last_presses.get(i, silence_rating if watched else np.nan))
            np.testing.assert_array_equal(log.ratings(0, silence), expected)
        log.close()


def test_export_ratings_writes_presses_and_rated_silences(tmp_path):
    log = write_log(tmp_path, [([], True), ([], False), ([0], True), ([0], True)])
    log.undo()
    apple.export_ratings([log], tmp_path / "table.csv")
    rows = [
        [row[key] for key in ("decision", "rating", "source", "name", "undone")]
        for row in read_csv(tmp_path / "table.csv")
    ]
    assert rows == [
        ["0", "1.0", "silence", "", "0"],
        ["2", "0.0", "button", "'@name", "0"],
        ["3", "0.0", "button", "'@name", "1"],
        ["3", "1.0", "silence", "", "0"],
    ]
    log.close()
    assert {path.name for path in tmp_path.iterdir()} == {"log.sqlite", "table.csv"}


def test_log_rejects_invalid_file_and_newer_format(tmp_path):
    for contents in (b"", b"name,rating\n" * 20):
        (tmp_path / "other").write_bytes(contents)
        with pytest.raises(InputError, match="made by `apple teach`"):
            RatingLog(tmp_path / "other")
    write_log(tmp_path, []).close()
    with pytest.raises(InputError, match="already contains a log"):
        write_log(tmp_path, [])
    sqlite3.connect(tmp_path / "log.sqlite").execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(InputError, match="later release"):
        RatingLog(tmp_path)


def test_readings_round_trip_under_stored_keys(tmp_path):
    with contextlib.closing(write_log(tmp_path, [([], True)])) as log:
        arrays = safetensors.numpy.load(log.rows("SELECT arrays FROM readings")[0][0])
        (decision,) = log.decisions()
    assert set(arrays) == {"ranges", "angles", "plan", "velocity", "previous"}
    for actual, expected in zip(decision.readings, READINGS, strict=True):
        np.testing.assert_array_equal(actual, expected.astype(np.float32))
    assert list(decision.previous.values()) == SPACE.low.tolist()


def test_log_rejects_unknown_stored_keys(tmp_path):
    write_log(tmp_path, [([], True)]).close()
    with contextlib.closing(sqlite3.connect(tmp_path / "log.sqlite", autocommit=True)) as database:
        (blob,) = database.execute("SELECT arrays FROM readings").fetchone()
        arrays = safetensors.numpy.load(blob) | {"intensities": np.zeros(1)}
        database.execute("UPDATE readings SET arrays = ?", [safetensors.numpy.save(arrays)])
        with (
            contextlib.closing(RatingLog(tmp_path)) as log,
            pytest.raises(InputError, match="unknown key 'intensities'"),
        ):
            list(log.decisions())
        database.execute("UPDATE session SET settings = json_set(settings, '$.delay', 1)")
    with pytest.raises(InputError, match="unknown key 'delay'"):
        RatingLog(tmp_path)


def test_train_from_logs_fits_ratings_with_overridden_settings(cli, tmp_path):
    rng = np.random.default_rng(0)
    for name in ("a", "b"):
        sampled_parameters = SPACE.sample(rng, 60)
        periods = [([0] * int(speed > 0.8), True) for speed in sampled_parameters[:, 0]]
        write_log(tmp_path / name, periods, parameters=sampled_parameters).close()
    settings = ["-p", "StateEncoder.pool = 90", "-p", "AppleLearner.updates_per_signal = 2"]
    exit_code, output = cli(
        "train", "paper_continuous", "--from-log", "a", "b", "--out", "x", *settings
    )
    assert exit_code == 0, output
    policy = apple.load_policy("x")
    assert policy.period == 0.5 and apple.Run("x").read_metrics()[-1]["signals"] == 120
    assert policy.select(policy.encoder.encode(READINGS))[0, 0] < 0.8

    assert cli("train", "--from-log", "a", "b/log.sqlite", "--signals", 2)[0] == 0
    for arguments, expected_message in {
        ("a", "a/log.sqlite"): "twice",
        ("a", "appli"): "no manual driving",
        ("a", "applr"): "Only APPLE",
        ("a", "-p", "Experiment.feedback_period = 1.0"): "every 0.5 s",
        ("a", "-p", "ParameterSpace.bounds = {'sim_time': (1, 2)}"): "did not vary sim_time",
    }.items():
        exit_code, output = cli("train", "--out", "refused", "--from-log", *arguments)
        assert exit_code == 1 and expected_message in output
    assert not Path("refused").exists()


def test_delayed_press_credits_preceding_decisions_of_same_episode(tmp_path):
    log = write_log(tmp_path, [([], True)] * 11 + [([0], True)])
    log.end_decision(True, outcome=apple.Outcome.TIMEOUT)
    for _ in range(12):
        log.add_decision(READINGS, SPACE.low, SPACE.low)
        log.end_decision(True)
    env = apple.JackalVectorEnv(1, period=0.5)
    learner = apple.AppleLearner(env, apple.HumanRater(), credit=apple.Credit())
    apple.OfflineLearner(learner, [log])
    targets = learner.targets.compute_targets(np.arange(24))
    assert targets[0] == pytest.approx(1) and targets[12:] == pytest.approx(1)
    assert targets[11] == 0 and targets[10] < targets[9] < 0.5


def test_train_from_log_supports_unsimulated_planner(cli, tmp_path):
    space = apple.ParameterSpace({"weight_optimaltime": (0.1, 10), "min_obstacle_dist": (0.1, 1)})
    log = RatingLog.create(tmp_path / "teb", space, 0.33)
    for values in space.sample(np.random.default_rng(0), 20):
        log.add_decision(READINGS, space.low, values)
        log.end_decision(True)
    log.close()
    exit_code, output = cli("train", "--from-log", "teb", "--out", "again")
    assert exit_code == 0, output
    assert apple.load_policy("again").space.bounds == space.bounds
    assert cli("train", "--from-log", "teb", "--out", "again", "--resume", "--signals", 24)[0] == 0
    assert apple.Run("again").read_metrics()[-1]["signals"] == 24
