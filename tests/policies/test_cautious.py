import numpy as np
import pytest
import torch

import apple
from apple import CautiousPolicy, FeedbackModel, InputError

SPACE = apple.ParameterSpace({"speed": (0, 2), "turn": (-1, 1)})
STATES = np.random.default_rng(0).uniform(-0.5, 0.5, (64, 3))


def create_policy(space=SPACE, **options):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return CautiousPolicy(FeedbackModel(3, space, None, hidden=(16,)), (16,), 3e-3, **options)


def train_policy(policy, rating_count):
    """Return the mean parameters after training on ratings proportional to speed."""
    policy.signals = rating_count
    rng = np.random.default_rng(0)
    for _ in range(250):
        parameters = SPACE.sample(rng, len(STATES))
        policy.update(STATES, parameters, parameters[:, 0] / 2)
    return policy.select(STATES).mean(axis=0)


def test_distance_from_anchor_grows_with_rating_count():
    assert (create_policy().select(STATES) == [1, 0]).all()
    after_few_ratings = train_policy(create_policy(), 4)
    after_many_ratings = train_policy(create_policy(), 4000)
    assert 1 < after_few_ratings[0] < 1.2 and after_many_ratings[0] > 1.6
    assert abs(after_few_ratings[1]) < 0.05


def test_start_from_sets_actor_and_anchor():
    trained_policy = create_policy()
    anchored_policy = create_policy(spread=0.1)
    train_policy(trained_policy, 4000)
    anchored_policy.start_from(trained_policy.freeze())
    assert anchored_policy.select(STATES) == pytest.approx(trained_policy.select(STATES), abs=1e-5)
    assert train_policy(anchored_policy, 1) == pytest.approx(
        trained_policy.select(STATES).mean(axis=0), abs=0.05
    )
    with pytest.raises(InputError, match="different network or space"):
        create_policy(apple.ParameterSpace({"speed": (0, 1), "turn": (-1, 1)})).start_from(
            trained_policy.freeze()
        )


@pytest.mark.parametrize(("persistence", "expected_correlation"), [(0, 0), (2, np.exp(-1 / 2))])
def test_exploration_noise_has_expected_correlation_and_std(persistence, expected_correlation):
    policy = create_policy(persistence=persistence)
    rng = np.random.default_rng(0)
    turns = np.arctanh([policy.select(STATES, rng)[:, 1] for _ in range(100)])
    assert np.corrcoef(turns[1:].ravel(), turns[:-1].ravel())[0, 1] == pytest.approx(
        expected_correlation, abs=0.05
    )
    assert turns.std() == pytest.approx(0.35, abs=0.02)


def test_pretrained_policy_matches_preset_and_reaches_minimum_score(worlds):
    policy = apple.load_policy("pretrained")
    assert (
        policy.space.bounds == apple.load_config("recommended").literals()["ParameterSpace.bounds"]
    )
    assert apple.evaluate({"shipped": policy}, worlds, 3).summary("shipped").score.mean > 0.45
