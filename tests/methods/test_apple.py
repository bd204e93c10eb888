import numpy as np
import pytest

import apple
from apple import AppleLearner, InputError, Outcome
from apple.methods.targets import Targets
from apple.methods.training.checkpoint import Checkpoint
from apple.methods.training.preparation import build_training_setup


def create_learner(worlds, robot_count=4, threads=None, **options):
    env = apple.JackalVectorEnv(
        robot_count, worlds, threads=threads, encoder=apple.StateEncoder(pool=20)
    )
    return AppleLearner(env, batch_size=32, **options)


def test_seeded_policy_is_independent_of_thread_count(worlds):
    def train_weights(**options):
        return apple.train(create_learner(worlds, **options), 100).network.arrays["weight0"]

    assert (train_weights(threads=1) == train_weights(threads=2)).all()
    assert (train_weights(seed=1) != train_weights(seed=2)).any()


def test_training_follows_custom_rater(worlds):
    class SlowSpeedRater:
        levels = 2

        def rate(self, step, rng):
            return np.where(rng.random(len(step.done)) < 0.2, np.nan, step.parameters[:, 0] < 0.8)

    learner = create_learner(worlds, 8, rater=SlowSpeedRater(), updates_per_signal=0.5)
    policy = apple.train(learner, 501)
    assert (
        learner.signals == np.isfinite(learner.buffer.values[: learner.buffer.count]).sum() == 501
    )
    assert policy.select(learner.env.states)[:, 0].max() < 0.8


def test_train_rejects_rating_outside_unit_interval(worlds):
    class OutOfRangeRater:
        levels = None

        def rate(self, step, rng):
            return np.full(4, 5.0)

    with pytest.raises(InputError, match=r"OutOfRangeRater\.rate must return"):
        apple.train(create_learner(worlds, rater=OutOfRangeRater()), 10)


def test_checkpoint_restores_networks_optimizers_and_wrapped_buffer(worlds, tmp_path):
    trained = create_learner(worlds, capacity=50)
    apple.train(trained, 160, tmp_path / "run", checkpoint_seconds=0)
    restored = create_learner(worlds, capacity=50, seed=1)
    rows = Checkpoint(tmp_path / "run" / "checkpoint").load(restored)
    assert (restored.signals, restored.buffer.count, rows[-1]["signals"]) == (160, 160, 160)
    assert any("exp_avg" in name for name in restored.snapshot())
    np.testing.assert_equal(restored.snapshot(), trained.snapshot())
    for name in ("states", "normalized_actions", "values", "outcomes"):
        np.testing.assert_equal(getattr(restored.buffer, name), getattr(trained.buffer, name))
    assert len(list(tmp_path.glob("run/checkpoint/steps-*"))) <= 14


def compute_targets(worlds, ratings, outcomes, lag_probabilities=(1.0,), horizon=None):
    buffer = create_learner(worlds, robot_count=1).buffer
    buffer.count = len(ratings)
    buffer.values[: buffer.count] = ratings
    buffer.outcomes[: buffer.count] = outcomes
    return Targets(buffer, np.array(lag_probabilities), horizon, 1.0).compute_targets(
        np.arange(buffer.count)
    )


def test_delayed_rating_is_credited_across_episodes(worlds):
    credited = compute_targets(
        worlds, [1, 1, 0, np.nan, 1], [0, Outcome.COLLIDED, 0, 0, 0], lag_probabilities=(0.25, 0.75)
    )
    assert credited == pytest.approx([1, 0.25, 0, 1, 1])


def test_horizon_includes_terminal_outcomes_but_not_next_episode(worlds):
    outcomes = [0, Outcome.COLLIDED, Outcome.SUCCEEDED, Outcome.TIMEOUT, 0]
    first_weight = 1 / np.exp(-np.arange(4)).sum()
    assert compute_targets(
        worlds, [1, 1, 0, 0.5, 0], outcomes, horizon=apple.Horizon(1.0)
    ) == pytest.approx([first_weight, 0, 1 - first_weight, 0.5, 0])


def test_half_hour_preset_reduces_traversal_time_with_noisy_delayed_rater(worlds):
    learner = build_training_setup(apple.load_config("half_hour"), worlds).learner
    policies = {"before": learner.freeze(), "after": apple.train(learner, 500)}
    results = apple.evaluate(policies, worlds, 3, rules=apple.Rules(time_limit=30))
    assert results.summary("after").time.mean < results.summary("before").time.mean - 1
