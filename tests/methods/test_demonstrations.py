import contextlib

import attrs
import numpy as np
import pytest
import safetensors.numpy

from apple import Demonstration, InputError, Moment, ParameterSpace, load_demonstrations
from apple.feedback.log import RatingLog
from apple.methods.imitation.demonstrations import read_logged_demonstrations, serialize_moment

ANGLES = np.linspace(-2, 2, 5)


def create_demonstration(kind="slow"):
    scan = np.array([1, np.inf, 2, np.nan, 3])
    moments = [
        Moment(i / 10, (i / 10, 0, 0, 1, 0), scan, (1, 0) if i else None, np.ones((i + 1, 2)))
        for i in range(4)
    ]
    return Demonstration.of(moments, ANGLES, kind)


def test_saved_demonstrations_round_trip_in_file_name_order(tmp_path):
    create_demonstration("slow").save(tmp_path / "2.safetensors")
    create_demonstration("failure").save(tmp_path / "1.safetensors")
    first, second = load_demonstrations(tmp_path)
    assert (first.kind, second.kind) == ("failure", "slow")
    assert first.driven.tolist() == [False, True, True, True]
    assert first.plans.shape == (4, 4, 2)
    np.testing.assert_equal(first.arrays(), create_demonstration().arrays())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"plans": None}, "goal or the global plans"),
        ({"plans": np.ones((3, 4, 2))}, "a plan for each"),
        ({"times": [0, 1, 1, 2]}, "must ascend"),
        ({"angles": ANGLES + 2}, "-pi to pi"),
        ({"ranges": np.ones((4, 6))}, r"shape \(4, 5\)"),
        ({"commands": np.full((4, 2), np.nan)}, "at least two rows"),
        ({"kind": "failed"}, "Did you mean 'failure'"),
    ],
)
def test_invalid_demonstration_raises_input_error(change, message):
    with pytest.raises(InputError, match=message):
        attrs.evolve(create_demonstration(), **change)


def test_load_rejects_missing_damaged_and_newer_files(tmp_path):
    with pytest.raises(InputError, match="no demonstrations"):
        load_demonstrations(tmp_path)
    path = tmp_path / "a.safetensors"
    path.write_text("not one")
    with pytest.raises(InputError, match="damaged"):
        load_demonstrations(path)
    safetensors.numpy.save_file(create_demonstration().arrays(), path, {"format": "2"})
    with pytest.raises(InputError, match="later release"):
        load_demonstrations(path)


def test_logged_moments_have_fixed_keys_and_reject_others(tmp_path):
    def add_sample(time, **extra_arrays):
        moment = Moment(time, (time, 0, 0, 1, 0), np.ones(5), (1, 0), np.ones((2, 2)))
        sample = serialize_moment(moment, {"angles": ANGLES, "goal": (5, 0)}, 0)
        log.add_driving(sample | extra_arrays, first=time == 0)
        return " ".join(sorted(sample))

    with contextlib.closing(RatingLog.create(tmp_path, ParameterSpace(), 1.0, 2, "good")) as log:
        assert add_sample(0) == "angles command goal odometry outcome plan ranges time"
        add_sample(1)
        assert read_logged_demonstrations(log)[0].times.tolist() == [0, 1]
        add_sample(2, extra=np.zeros(1))
        with pytest.raises(InputError, match=r"unknown key '2\.extra'"):
            read_logged_demonstrations(log)
