import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import apple
from apple import InputError, ParameterLibrary, ParameterSpace

SPACE = ParameterSpace()


@given(arrays(float, (3, 8), elements=st.floats(-3, 3)))
def test_from_unit_is_within_bounds_and_round_trips(normalized_actions):
    values = SPACE.from_unit(normalized_actions)
    assert ((values >= SPACE.low) & (values <= SPACE.high)).all()
    assert (values[:, 2:4] % 1 == 0).all()
    np.testing.assert_allclose(SPACE.from_unit(SPACE.to_unit(values)), values)


def test_first_library_set_equals_planner_defaults():
    sets = ParameterLibrary().to_array(SPACE)
    assert sets.shape == (5, 8)
    assert SPACE.to_dict(sets[0]) == {
        name: getattr(apple.PlannerSettings(), name) for name in SPACE.names
    }


@pytest.mark.parametrize(
    ("operation", "expected_message"),
    [
        (lambda: ParameterSpace({"a": (2, 1)}), r"\(low, high\)"),
        (lambda: ParameterSpace({"a": (0, np.nan)}), "finite"),
        (lambda: ParameterSpace(["a"]), "map names"),
        (lambda: ParameterSpace({"vx_samples": (1.5, 3)}), "is an integer"),
        (lambda: SPACE.check(np.full((1, 8), 9)), "max_vel_x must be between"),
        (lambda: SPACE.from_unit(np.zeros((1, 7))), "shape"),
        (lambda: SPACE.to_array({"max_velx": 1}), "Did you mean 'max_vel_x'"),
        (lambda: ParameterLibrary({"a": {"max_vel_x": 1}}).to_array(SPACE), "lacks max_vel_theta"),
        (lambda: ParameterLibrary({"a": {"max_vel_x": "fast"}}), "finite number"),
    ],
)
def test_invalid_argument_raises_input_error(operation, expected_message):
    with pytest.raises(InputError, match=expected_message):
        operation()


def test_importing_cli_does_not_import_torch_numba_scipy_or_gin(pytestconfig):
    script = "import apple.cli, sys; print({'torch', 'numba', 'scipy', 'gin'} & set(sys.modules))"
    assert (
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=pytestconfig.rootpath, text=True
        )
        == "set()\n"
    )
