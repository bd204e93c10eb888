import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import apple
from apple import InputError, JackalEnv, JackalVectorEnv, Readings, StateEncoder

ANGLES = apple.Lidar().angles


def create_readings(ranges, angles=ANGLES, direction=0.0):
    plan = np.arange(30)[:, None] * 0.025 * np.array([np.cos(direction), np.sin(direction)])
    return Readings(np.array([ranges]), angles, plan[None], np.array([[0.5, -0.2]]))


@pytest.mark.filterwarnings("error")
def test_registered_env_passes_check_env(worlds):
    check_env(gymnasium.make("apple/Jackal-v0", worlds=worlds, render_mode="rgb_array").unwrapped)


def test_render_shows_robot_motion(worlds):
    env = JackalEnv(worlds[:1], render_mode="rgb_array")

    def get_robot_pixel_row():
        return np.argwhere((env.render() == (0xF2, 0xB7, 0x05)).all(axis=2))[:, 0].mean()

    env.reset(seed=0)
    initial_row = get_robot_pixel_row()
    for _ in range(3):
        env.step(np.zeros(8))
    assert get_robot_pixel_row() < initial_row - 40


def test_vector_env_defaults_to_same_step_autoreset(worlds):
    env = JackalVectorEnv(3, worlds, rules=apple.Rules(time_limit=1.5))
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(env)
    env.reset(seed=1)
    env.step(np.zeros((3, 8)))
    states, rewards, terminated, truncated, info = env.step(np.zeros((3, 8)))
    assert states in env.observation_space
    assert truncated.all() and not terminated.any() and (rewards > 0).all()
    assert info["final_info"]["outcome"].tolist() == [apple.Outcome.TIMEOUT] * 3
    assert info["episode"]["l"].tolist() == [2] * 3
    assert not np.allclose(info["final_obs"][0], states[0])


def test_success_terminates_episode_with_success_reward(worlds):
    env = JackalEnv(worlds[:1])
    rewards = []
    terminated = False
    env.reset(seed=0)
    while not terminated and len(rewards) < 90:
        _, reward, terminated, _, info = env.step(np.zeros(8))
        rewards.append(reward)
    assert info["outcome"] == apple.Outcome.SUCCEEDED
    assert sum(rewards) == pytest.approx(9 + 20, abs=0.2)


def test_set_parameters_rounds_integers_and_sets_mirrored_parameters(worlds):
    space = apple.ParameterSpace({"max_vel_theta": (0.5, 3), "vx_samples": (2, 9)})
    fleet = apple.SimulatedFleet(worlds, 1, space)
    assert fleet.planner.set_parameters([[2.5, 7.6]]).tolist() == [[2.5, 8]]
    assert fleet.simulator.get_parameters(["min_vel_theta"])[0, 0] == -2.5


@given(st.floats(-3.1, 3.1), st.floats(0.1, 40))
def test_encode_returns_normalized_ranges_and_bearing(direction, distance):
    (state,) = StateEncoder().encode(create_readings(np.full(720, distance), direction=direction))
    np.testing.assert_allclose(state, [min(distance, 5) / 5 - 0.5] * 720 + [direction], atol=1e-6)


@given(st.integers(100, 3000), st.floats(-2, 2))
def test_resampling_preserves_obstacle_angle(beam_count, obstacle_angle):
    angles = np.linspace(-np.pi, np.pi, beam_count)
    ranges = np.where(abs(angles - obstacle_angle) < 0.1, 1.0, np.nan)
    is_obstacle = StateEncoder().encode(create_readings(ranges, angles))[0, :720] < 0
    assert ANGLES[is_obstacle].mean() == pytest.approx(obstacle_angle, abs=0.04)


def test_mirror_equals_encoding_of_mirrored_readings():
    encoder = StateEncoder(pool=10, velocity=True)
    readings = create_readings(np.linspace(0.3, 6, 720), direction=0.4)
    mirrored_readings = Readings(
        readings.ranges[:, ::-1], ANGLES, readings.plan * [1, -1], readings.velocity * [1, -1]
    )
    np.testing.assert_allclose(
        encoder.mirror(encoder.encode(readings)), encoder.encode(mirrored_readings)
    )


@pytest.mark.parametrize(
    ("operation", "expected_message"),
    [
        (lambda env: env.step(np.zeros(7)), r"shape \(8,\)"),
        (lambda env: env.step(np.full(8, np.nan)), "finite"),
        (lambda env: JackalEnv(period=0.33), "control cycle"),
        (lambda env: JackalEnv(space=apple.ParameterSpace({"sim_tim": (1, 2)})), "'sim_time'"),
        (lambda env: JackalEnv(space=apple.ParameterSpace({"sim_time": (1, 20)})), "between"),
        (lambda env: StateEncoder(pool=7), "divide"),
    ],
)
def test_invalid_argument_raises_input_error(worlds, operation, expected_message):
    env = JackalEnv(worlds)
    env.reset(seed=0)
    with pytest.raises(InputError, match=expected_message):
        operation(env)
