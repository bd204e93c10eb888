"""APPLR and the best fixed set."""

import functools
import types

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import apple
from apple.methods.applr import compute_n_step_returns
from apple.methods.replay_buffer import ReplayBuffer
from apple.records import Outcome

SHORT_WORLD = apple.World(name="short", circles=[[0.0, 0.0, 0.1]], goal=(-2.25, 6.0))
SPEED_SPACE = apple.ParameterSpace({"max_vel_x": (0.05, 0.6)})
SMALL_TD3 = functools.partial(
    apple.TD3Policy, hidden=(32,), actor_learning_rate=3e-3, critic_learning_rate=1e-2, tau=0.05
)


def create_env(robot_count=4, space=SPEED_SPACE):
    encoder = apple.StateEncoder(pool=180)
    rules = apple.Rules(time_limit=12)
    return apple.JackalVectorEnv(
        robot_count, [SHORT_WORLD], space=space, encoder=encoder, rules=rules
    )


def create_best_fixed(env=None):
    return apple.BestFixedLearner(env or create_env(), population=6, worlds=1)


def create_applr(env=None):
    return apple.ApplrLearner(
        env or create_env(), SMALL_TD3, 0.5, batch_size=32, updates_per_signal=1, warm_up=60
    )


@pytest.mark.parametrize("create_learner", [create_best_fixed, create_applr])
def test_training_increases_max_vel_x_and_resume_restores_state(create_learner, tmp_path):
    learner = create_learner()
    run = apple.Run.create(tmp_path)
    assert learner.freeze().select(np.zeros((1, 5)))[0, 0] < 0.4
    apple.train(learner, 250, run)
    assert learner.signals == 250

    resumed = create_learner()
    apple.train(resumed, 250, run)
    np.testing.assert_equal(resumed.snapshot(), learner.snapshot())
    states = learner.env.states
    np.testing.assert_equal(resumed.freeze().select(states), learner.freeze().select(states))
    assert apple.train(resumed, 300, run).select(states).min() > 0.5


def test_candidates_of_one_generation_run_identical_episodes(worlds):
    # With nothing to vary, any difference between candidates would be episode noise.
    space = apple.ParameterSpace({"max_vel_x": (0.7, 0.7)})
    env = apple.JackalVectorEnv(3, worlds[:1], space=space)
    learner = apple.BestFixedLearner(env, population=4, worlds=1)
    learner.start()
    while len(history := learner.snapshot()["history"]) < 2:
        learner.advance(10**6)
    scores = history[:, :, -1]
    assert (np.ptp(scores, axis=1) == 0).all()
    assert scores[0, 0] != scores[1, 0]


def test_fixed_policy_and_its_yaml_give_identical_episodes(tmp_path):
    policy = apple.train(create_best_fixed(create_env(space=apple.ParameterSpace())), 80, tmp_path)
    assert apple.load_policy(tmp_path).fixed_values == policy.fixed_values
    assert isinstance(policy.fixed_values["vx_samples"], int)
    assert create_applr().freeze().fixed_values is None
    policies = {"run": policy, "yaml": apple.load_policy(tmp_path / "parameters.yaml")}
    results = apple.evaluate(policies, [SHORT_WORLD], 2)
    np.testing.assert_equal(results.column("run", "time"), results.column("yaml", "time"))


@given(
    st.lists(st.sampled_from([*Outcome, *[Outcome.RUNNING] * 6]), min_size=2, max_size=30),
    st.integers(1, 5),
    st.sets(st.integers(0, 29), max_size=4),
)
def test_n_step_returns_match_definition(outcomes, steps, interrupted):
    buffer = ReplayBuffer(types.SimpleNamespace(num_envs=2, space=SPEED_SPACE, features=1), 12)
    for index, outcome in enumerate(outcomes):
        buffer.values[index % 12] = np.nan if index in interrupted else index + 1
        buffer.outcomes[index % 12] = outcome
    buffer.count = len(outcomes)

    expected = []
    for start_index in range(buffer.oldest_index, buffer.count):
        total = 0.0
        weight = 1.0
        current_index = start_index
        for _ in range(steps):
            if current_index in interrupted:
                break
            if outcomes[current_index] in (Outcome.SUCCEEDED, Outcome.COLLIDED):
                total = total + weight * (current_index + 1)
                weight = 0.0
            if outcomes[current_index] != Outcome.RUNNING or current_index + 2 >= buffer.count:
                break
            total = total + weight * (current_index + 1)
            weight = weight * 0.9
            current_index = current_index + 2
        if weight < 1:
            expected.append((start_index % 12, total, current_index % 12, weight))
    actual = compute_n_step_returns(
        buffer, np.arange(buffer.oldest_index, buffer.count), steps, 0.9
    )
    np.testing.assert_allclose(np.column_stack(actual), np.reshape(expected, (-1, 4)), rtol=1e-6)


def test_applr_stores_no_reward_for_invalid_periods():
    learner = create_applr()
    learner.env.fleet.valid = lambda: np.array([True, True, False, True])
    apple.train(learner, 90)
    rewards = learner.buffer.values[: learner.buffer.count].reshape(-1, 4)
    assert len(rewards) == 30
    assert (np.isnan(rewards) == [False, False, True, False]).all()


@threadpool_limits.wrap(1)
def test_td3_finds_optimal_action_per_state():
    torch.manual_seed(0)
    policy = SMALL_TD3(1, SPEED_SPACE, actor_delay=1)
    for _ in range(300):
        states = torch.randint(2, (64, 1)) - 0.5
        normalized_actions = 2 * torch.rand(64, 1) - 1
        policy.learn(
            states,
            normalized_actions,
            -(normalized_actions - states)[:, 0].abs(),
            states,
            torch.zeros(64),
        )
    states = np.array([[-0.5], [0.5]])
    np.testing.assert_allclose(SPEED_SPACE.to_unit(policy.select(states)), states, atol=0.15)
    np.testing.assert_allclose(policy.freeze().select(states), policy.select(states), atol=1e-5)


@pytest.mark.parametrize(
    ("preset", "binding"),
    [
        ("applr", "ApplrLearner.discount = 1.5"),
        ("applr", "ApplrLearner.steps = 0"),
        ("applr", "TD3Policy.hidden = 64"),
        ("best_fixed", "BestFixedLearner.population = 1"),
    ],
)
def test_invalid_binding_is_named_in_error(cli, preset, binding):
    code, output = cli("train", preset, "-p", binding)
    assert code == 1
    assert binding.split()[0] in output
