import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import apple
from apple.runtime.client import ServerDescription
from apple.runtime.flags import parse_flags
from apple.runtime.safety_limits import infer_role
from apple.runtime.server_limits import ServerLimits

SPECS = apple.Robot().get_parameter_specs()
ORIGINALS = attrs.asdict(apple.PlannerSettings())
SLOW_PARAMETERS = ("vx_samples", "vtheta_samples", "sim_granularity", "angular_sim_granularity")


def create_limits(originals, options, operator_values=None):
    specs = list(SPECS.values())
    bounds = dict.fromkeys(originals, (-np.inf, np.inf))
    bounds |= {spec.name: spec.bounds for spec in specs if spec.name in originals}
    server = ServerDescription("planner", bounds)
    return ServerLimits(server, specs, originals, operator_values or {}, options)


def create_value_strategy(name):
    low, high = SPECS[name].bounds
    return st.sampled_from([low, high]) | st.floats(low, high)


@given(
    st.fixed_dictionaries(
        {}, optional={n: create_value_strategy(n) for n in SPECS if n not in SLOW_PARAMETERS}
    ),
    st.sampled_from([None, 0.05, 1.0]),
)
def test_no_parameter_makes_the_planner_exceed_the_limits(worlds, chosen, max_speed):
    options = apple.RosOptions(max_speed=max_speed)
    values = create_limits(ORIGINALS, options).compute_values(chosen)
    simulator = apple.Simulator(worlds[:1])
    simulator.reset(0, 0, 0)
    simulator.set_parameters(list(values), [list(values.values())])
    for _ in range(30):
        simulator.advance(simulator.period)
        assert abs(simulator.commands[0, 0]) <= (max_speed or 0.5) + 1e-6
        assert abs(simulator.commands[0, 2]) <= 1.57 + 1e-6


def test_options_extend_only_their_own_ranges():
    options = parse_flags({"max_speed": 2.0, "allow": ["acc_lim_x=15"], "scan": None})
    limits = create_limits(ORIGINALS, options)
    assert limits.get_safe_range("max_vel_x") == (0, 2)
    assert limits.get_safe_range("escape_vel") == (-0.5, 0)
    assert limits.get_safe_range("acc_lim_x") == (5, 15)
    assert limits.get_safe_range("acc_lim_theta") == (10, 20)
    assert limits.get_safe_range("inflation_radius")[0] > 0
    assert limits.get_safe_range("max_vel_x", may_exceed_own=False) == (0, 0.5)
    assert limits.get_safe_range("acc_lim_x", may_exceed_own=False) == (5, 10)


def test_translational_limit_applies_to_forward_speeds():
    originals = {"max_vel_x": 0.8, "max_vel_trans": 0.3, "min_vel_x": -0.2}
    limits = create_limits(originals, apple.RosOptions())
    assert limits.get_safe_range("max_vel_trans") == (0, 0.3)
    assert limits.get_safe_range("min_vel_x") == (-0.2, 0.3)


def test_operators_speed_limit_applies_to_every_speed_of_its_role():
    operator_values = {"max_vel_x": 0.0, "max_vel_theta": 0.2}
    options = apple.RosOptions(max_speed=2.0, max_turn_rate=3.0, allow={"escape_vel": -1.0})
    limits = create_limits(ORIGINALS | operator_values, options, operator_values)
    values = limits.compute_values({"min_vel_x": 0.8, "escape_vel": -1.0, "max_vel_theta": 3.0})
    assert (values["max_vel_x"], values["min_vel_x"], values["escape_vel"]) == (0, 0, 0)
    assert (values["min_vel_theta"], values["min_in_place_vel_theta"]) == (-0.2, 0.2)


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("linear_speed", "vx_max desired_linear_vel max_speed_xy FollowPath.vy_max maxVelocity"),
        ("linear_speed", "max_vel_x_backwards v_linear_max maxspeed"),
        ("angular_speed", "wz_max max_rot_vel rotate_to_heading_angular_vel max_yaw_rate"),
        ("acceleration", "max_acceleration decel_lim_x ax_max acc_lim_trans max_jerk"),
        ("angular_acceleration", "max_angular_accel acc_lim_th"),
        ("speed_factor", "velocity_scale"),
        ("weight", "weight_max_vel_x vx_samples cost_level travel_distance update_rate"),
    ],
)
def test_infer_role(role, names):
    assert {name: infer_role(name) for name in names.split()} == dict.fromkeys(names.split(), role)


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ({"max_speed": float("nan")}, "max_speed must be a finite number"),
        ({"max_speed": 0}, "max_speed must be between 0.01 and 20"),
        ({"allow": ["x"]}, "--allow takes NAME=VALUE"),
        ({"scan": "front scan"}, "scan must be a ROS name"),
    ],
)
def test_invalid_option_raises_input_error(flags, expected_message):
    with pytest.raises(apple.InputError, match=expected_message):
        parse_flags(flags)
