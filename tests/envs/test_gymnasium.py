"""Autoreset modes, reset options, ``info`` and copies, as Gymnasium specifies them."""

import copy
import pydoc

import attrs
import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import apple
from apple import InputError, JackalEnv, JackalVectorEnv, Outcome

ENV_ID = "apple/Jackal-v0"
ACTIONS = np.zeros((2, 8))
FIRST_ROBOT = np.array([True, False])


def assert_transitions_equal(actual, expected):
    for actual_array, expected_array in zip(actual[:4], expected[:4], strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)
    np.testing.assert_equal(actual[4], expected[4])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrapper_name", ["NormalizeObservation", "FlattenObservation"])
def test_make_vec_supports_observation_wrappers(worlds, wrapper_name):
    env = gymnasium.make_vec(ENV_ID, 2, worlds=worlds, max_episode_steps=2)
    assert isinstance(env, JackalVectorEnv)
    env = getattr(gymnasium.wrappers.vector, wrapper_name)(env)
    env.reset(seed=0)
    transitions = [env.step(ACTIONS) for _ in range(5)]
    assert [x[3].all() for x in transitions] == [False, True, False, False, True]
    assert all(np.isfinite(x[0]).all() for x in transitions)
    assert JackalVectorEnv.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP


@pytest.mark.parametrize("mode", AutoresetMode)
def test_autoreset_matches_sync_vector_env(worlds, mode):
    arguments = {"worlds": worlds, "max_episode_steps": 3}
    native = gymnasium.make_vec(ENV_ID, 2, autoreset_mode=mode.value, **arguments)
    reference = gymnasium.make_vec(ENV_ID, 2, "sync", {"autoreset_mode": mode}, **arguments)

    def record_trace(env):
        env.reset(seed=0)
        env.step(ACTIONS)
        env.reset(options={"reset_mask": FIRST_ROBOT})  # The episodes now end in different steps.
        trace = []
        for _ in range(8):
            _, rewards, terminated, truncated, info = env.step(ACTIONS)
            trace.append([rewards == 0, terminated, truncated, info.get("_final_obs")])
            if mode == AutoresetMode.NEXT_STEP:
                trace.append([info["time"] == 0, info["_parameters"]])
            if mode == AutoresetMode.DISABLED and truncated.any():
                env.reset(options={"reset_mask": truncated})
        return trace

    np.testing.assert_equal(record_trace(native), record_trace(reference))


def test_episode_statistics_survive_partial_reset(worlds):
    env = gymnasium.make_vec(ENV_ID, 2, worlds=worlds, max_episode_steps=2)
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(env)
    env.reset(seed=0)
    env.step(ACTIONS)
    env.reset(options={"reset_mask": FIRST_ROBOT})
    assert [env.step(ACTIONS)[4]["episode"]["l"].tolist() for _ in range(2)] == [[0, 2], [2, 0]]


def test_next_step_autoreset_returns_final_state_then_initial_state(worlds):
    rules = apple.Rules(time_limit=1.5)
    env = JackalVectorEnv(2, worlds[:1], rules=rules, autoreset_mode="NextStep")
    env.reset(seed=0)
    env.step(ACTIONS)
    env.reset(options={"reset_mask": FIRST_ROBOT})
    states, _, _, truncated, info = env.step(ACTIONS)
    assert truncated.tolist() == [False, True]
    np.testing.assert_array_equal(states, env.last_step.next_states)
    assert np.linalg.norm(info["pose"][1, :2] - worlds[0].start[:2]) > 0.5
    _, rewards, _, truncated, info = env.step(ACTIONS)
    assert truncated.tolist() == [True, False]
    assert rewards[0] > 0 and rewards[1] == 0
    assert info["outcome"].tolist() == [Outcome.TIMEOUT, Outcome.RUNNING]
    assert info["pose"][1] == pytest.approx(worlds[0].start, abs=0.1)


def test_disabled_autoreset_requires_reset(worlds):
    env = JackalVectorEnv(2, worlds, autoreset_mode="Disabled", max_episode_steps=1)
    with pytest.raises(gymnasium.error.ResetNeeded, match="every robot"):
        env.reset(options={"reset_mask": FIRST_ROBOT})
    env.reset(seed=0)
    env.step(ACTIONS)
    env.reset(options={"reset_mask": FIRST_ROBOT})
    with pytest.raises(gymnasium.error.ResetNeeded, match=r"robots \[1\]"):
        env.step(ACTIONS)


def test_reset_mask_preserves_other_robots(worlds):
    env = JackalVectorEnv(2, worlds)
    env.reset(seed=0)
    previous_states, *_, previous_info = env.step(ACTIONS)
    states, info = env.reset(options={"reset_mask": FIRST_ROBOT, "world": [2, 3]})
    np.testing.assert_array_equal(states[1], previous_states[1])
    assert info["world"].tolist() == [2, previous_info["world"][1]]
    assert info["time"].tolist() == [0, previous_info["time"][1]]
    assert info["_world"].tolist() == [True, False]


def test_world_option_applies_to_one_episode(worlds):
    env = gymnasium.make(ENV_ID, worlds=worlds)
    for index, world in enumerate(worlds):
        for selection in (index, world.name):
            _, info = env.reset(seed=0, options={"world": selection})
            assert env.unwrapped.worlds[info["world"]] is world
    assert len({env.reset()[1]["world"] for _ in range(8)}) > 1


def test_info_contains_pose_and_velocity(worlds):
    env = JackalEnv(worlds[:1])
    _, initial_info = env.reset(seed=0)
    assert initial_info["pose"] == pytest.approx(worlds[0].start, abs=0.1)
    assert initial_info["velocity"].tolist() == [0, 0]
    info = [env.step(ACTIONS[0]) for _ in range(2)][-1][4]
    assert info.keys() == initial_info.keys() | {"parameters"}
    assert info["remaining"] == pytest.approx(np.linalg.norm(worlds[0].goal - info["pose"][:2]))
    assert info["velocity"][0] > 0.3


@pytest.mark.parametrize("is_batched", [False, True])
def test_deepcopy_is_independent_and_deterministic(worlds, is_batched):
    create_env = gymnasium.make_vec if is_batched else gymnasium.make
    env = create_env(ENV_ID, worlds=worlds, max_episode_steps=3)
    actions = np.zeros(env.action_space.shape)
    env.reset(seed=0)
    env.step(actions)
    same_branch = copy.deepcopy(env)
    slower_reward = copy.deepcopy(env).step(actions - 0.8)[1]
    transitions = [env.step(actions) for _ in range(2)]
    assert slower_reward < transitions[0][1]
    for expected in transitions:
        assert_transitions_equal(same_branch.step(actions), expected)
    np.testing.assert_equal(same_branch.reset(), env.reset())


def test_rater_accepts_last_step(worlds):
    env = JackalEnv(worlds[:1])
    rater = apple.SimulatedRater(apple.FeedbackDiscretizer(levels=None))
    ratings = []
    for action in (-0.8, 0.0):
        env.reset(seed=0)
        state, reward, *_ = env.step(np.full(8, action))
        np.testing.assert_array_equal(env.last_step.next_states, [state])
        assert env.last_step.reward == [reward]
        ratings.append(rater.rate(env.last_step, np.random.default_rng(0))[0])
    assert ratings[0] < ratings[1]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"wrld": 0}, "reset option 'wrld'. Did you mean 'world'"),
        ("world", "must be a dict"),
        ({"world": -1}, "between 0 and 1, not -1"),
        ({"world": 2}, "between 0 and 1, not 2"),
        ({"world": "kitchen"}, "world name 'kitchen'"),
        ({"world": [0, 1, 0]}, r"per robot \(2\), not 3"),
        ({"reset_mask": np.array([0, 1])}, "boolean"),
        ({"reset_mask": np.array([True])}, r"shape \(2,\)"),
        ({"reset_mask": np.zeros(2, bool)}, "at least one True"),
    ],
)
def test_reset_rejects_invalid_options(worlds, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        JackalVectorEnv(2, worlds[:2]).reset(options=options)


@pytest.mark.parametrize(
    ("operation", "expected_message"),
    [
        (lambda worlds: JackalVectorEnv(1, worlds, autoreset_mode="next_step"), "NextStep"),
        (lambda worlds: JackalVectorEnv(1, worlds, max_episode_steps=0), "at least 1"),
        (lambda worlds: JackalEnv(worlds, autoreset_mode="NextStep"), "vector_kwargs"),
        (lambda worlds: JackalEnv(worlds).reset(options={"reset_mask": None}), "'reset_mask'"),
        (
            lambda _: JackalEnv(fleet=apple.ParkedFleet(apple.ParameterSpace())).reset(
                options={"world": 0}
            ),
            "requires a SimulatedFleet, not ParkedFleet",
        ),
    ],
)
def test_env_rejects_invalid_gymnasium_argument(worlds, operation, expected_message):
    with pytest.raises(InputError, match=expected_message):
        operation(worlds)


@pytest.mark.parametrize("record_class", [apple.Step, apple.Status, apple.Readings])
def test_help_describes_every_field(record_class):
    lines = pydoc.plain(pydoc.render_doc(record_class)).splitlines()
    described_names = {line.strip(" |").split(": ")[0] for line in lines}
    names = attrs.fields_dict(record_class) if attrs.has(record_class) else record_class._fields
    assert set(names) <= described_names
