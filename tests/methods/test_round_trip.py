"""A saved or returned policy computes the function that was trained."""

import dataclasses
import functools

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import apple
from apple import InputError

STATES = np.random.default_rng(0).uniform(-0.5, 0.5, (32, 37)).astype(np.float32)


class NegatedEncoder(apple.StateEncoder):
    def encode(self, readings, unit=None):
        return -super().encode(readings, unit)


class DoubledEncoder(apple.StateEncoder):
    def bounds(self, parameters):
        return np.tile(super().bounds(parameters), 2)

    def encode(self, readings, unit=None):
        return np.tile(super().encode(readings, unit), 2)


class TanhActor(apple.CautiousPolicy):
    """Its last layer starts at zero, which hides the activation."""

    def __init__(self, model):
        super().__init__(model, learning_rate=0.01)
        self.actor[1] = nn.Tanh()


class NestedActor(apple.GaussianSACPolicy):
    def __init__(self, model):
        super().__init__(model)
        self.actor[0] = nn.Sequential(self.actor[0])


class TanhModel(apple.FeedbackModel):
    def forward(self, embedded, unit):
        return self.layers((embedded + self.parameter_layer(unit)).tanh())


class TanhTD3(apple.TD3Policy):
    def __init__(self, **options):
        super().__init__(hidden=(16,), **options)
        self.actor[1] = nn.Tanh()


class NegatedClassifier(apple.ContextClassifier):
    def forward(self, scans):
        return super().forward(-scans)


class FixedResultLearner(apple.AppleLearner):
    def freeze(self):
        return apple.FixedPolicy({"max_vel_x": 1.0})


def create_env(worlds, encoder_class=apple.StateEncoder):
    return apple.JackalVectorEnv(2, worlds, encoder=encoder_class(pool=20))


@pytest.mark.parametrize("encoder_class", [NegatedEncoder, DoubledEncoder])
def test_custom_encoder_trains_only_without_run(worlds, tmp_path, encoder_class):
    learner = apple.AppleLearner(create_env(worlds, encoder_class))
    with pytest.raises(InputError, match=encoder_class.__name__):
        apple.train(learner, 4, tmp_path / "run")
    assert learner.signals == 0
    policy = apple.train(learner, 4)
    assert type(policy.encoder) is encoder_class
    assert apple.evaluate(
        {"custom": policy}, worlds[:1], 1, rules=apple.Rules(time_limit=2)
    ).episodes
    with pytest.raises(InputError, match=encoder_class.__name__):
        policy.save(tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("create_learner", "expected_name"),
    [
        (functools.partial(apple.AppleLearner, policy=TanhActor), "TanhActor"),
        (functools.partial(apple.AppleLearner, policy=NestedActor), "NestedActor"),
        (
            functools.partial(apple.AppleLearner, policy=apple.LibraryPolicy, model=TanhModel),
            "LibraryPolicy",
        ),
        (functools.partial(apple.ApplrLearner, policy=TanhTD3), "TanhTD3"),
        (functools.partial(apple.AppliLearner, classifier=NegatedClassifier), "NegatedClassifier"),
        (FixedResultLearner, "FixedResultLearner"),
    ],
)
def test_custom_network_is_rejected_before_training(
    worlds, tmp_path, create_learner, expected_name
):
    learner = create_learner(create_env(worlds))
    expected_weights = learner.snapshot()
    with pytest.raises(InputError, match=expected_name):
        apple.train(learner, 4, tmp_path / "run")
    np.testing.assert_equal(learner.snapshot(), expected_weights)
    assert learner.signals == 0
    assert not (tmp_path / "run").exists()


def test_train_without_run_returns_trained_function(worlds):
    learner = apple.AppleLearner(create_env(worlds), policy=TanhActor, updates_per_signal=1)
    policy = apple.train(learner, 20)
    np.testing.assert_allclose(policy.select(STATES), learner.policy.select(STATES), atol=1e-4)
    with pytest.raises(InputError, match="TanhActor"):
        learner.freeze()


def test_network_changed_during_training_keeps_checkpoint(worlds, tmp_path):
    class SwitchingLearner(apple.AppleLearner):
        def advance(self, budget):
            self.policy.actor[1] = nn.Sigmoid()
            super().advance(budget)

    with pytest.raises(InputError, match="cannot be frozen"):
        apple.train(SwitchingLearner(create_env(worlds)), 4, tmp_path)
    assert (tmp_path / "checkpoint" / "learner.safetensors").exists()
    assert not (tmp_path / "policy.json").exists()


def test_saturated_library_policy_freezes():
    policy = apple.LibraryPolicy(apple.FeedbackModel(37))
    with torch.no_grad():
        policy.model.layers[-1].bias[-1] = 20
    assert policy.freeze().kind == "best_rated"


def test_composed_policy_takes_encoder_and_period_from_env(worlds, tmp_path):
    encoder = apple.StateEncoder(max_range=2.0, pool=20)
    env = apple.JackalVectorEnv(2, worlds, encoder=encoder, period=0.5)
    apple.GaussianSACPolicy(apple.FeedbackModel(env.features, env.space)).freeze().save(tmp_path)
    policy = apple.load_policy(tmp_path)
    assert (policy.encoder, policy.period) == (encoder, 0.5)


def test_save_rejects_encoder_of_other_size(tmp_path):
    policy = apple.GaussianSACPolicy(apple.FeedbackModel(37)).freeze()
    with pytest.raises(InputError, match="takes 37 features"):
        policy.save(tmp_path)
    policy.encoder = dataclasses.replace(policy.encoder, pool=20)
    policy.save(tmp_path)
    np.testing.assert_equal(apple.load_policy(tmp_path).select(STATES), policy.select(STATES))


def test_fitted_space_keeps_pace_and_paper_sets(tmp_path):
    robot = apple.Robot(source="slow", planner=apple.PlannerSettings(max_vel_x=0.3))
    space = apple.fit_space(apple.ParameterSpace(), robot)
    apple.GaussianSACPolicy(apple.FeedbackModel(space=space)).freeze().save(tmp_path)
    loaded = apple.load_policy(tmp_path).space
    assert space.pace and space.paper_sets
    assert (loaded.pace, loaded.paper_sets) == (space.pace, space.paper_sets)


def test_learner_rejects_wrapper_that_it_would_bypass(worlds):
    env = gymnasium.make("apple/Jackal-v0", worlds=worlds)
    assert apple.AppleLearner(env).env is env.unwrapped.batch
    with pytest.raises(InputError, match="TransformReward"):
        apple.ApplrLearner(gymnasium.wrappers.TransformReward(env, abs))
    with pytest.raises(InputError, match="ClipReward"):
        apple.ApplrLearner(gymnasium.wrappers.vector.ClipReward(create_env(worlds), 0, 1))
