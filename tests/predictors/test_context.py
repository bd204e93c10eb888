import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from apple import ContextClassifier, ParameterSpace, StateEncoder, TrainedPolicy
from apple.predictors.context import compute_evidential_loss

ENCODER = StateEncoder(pool=10)
TIGHT = np.full(73, -0.4)
WIDE = np.full(73, 0.4)
INTERPOLATED = np.linspace(TIGHT, WIDE, 41)


@pytest.fixture(scope="module")
def classifier():
    """Trained on two distinct scans, and on their midpoint with both labels."""
    torch.manual_seed(0)
    classifier = ContextClassifier(ENCODER, 2, learning_rate=3e-3)
    scans = torch.tensor(INTERPOLATED[[0, -1, 20, 20] * 2, :72], dtype=torch.float32)
    for step in range(60):
        classifier.learn(scans, torch.tensor([0, 1] * 4), step / 60)
    return classifier


def create_policy(classifier, confidence=0.8, window=1):
    """Return a policy whose one parameter is the selected row: 0 (default), then the contexts."""
    settings = {"confidence": [confidence], "window": [window], "features": [73]}
    settings["sets"] = [[0.0], [1.0], [2.0]]
    arrays = classifier.arrays() | {name: np.array(x) for name, x in settings.items()}
    return TrainedPolicy("contextual", arrays, ParameterSpace({"max_vel_x": (0, 2)}), ENCODER, 1)


def test_evidential_loss_equals_cross_entropy_plus_kl_term():
    torch.manual_seed(0)
    logits = torch.tensor([[2.0, -1.0, 3.0]])
    label = torch.tensor([0])
    alpha = torch.nn.functional.softplus(logits[0]) + 1
    dirichlet = torch.distributions.Dirichlet
    sampled = -dirichlet(alpha).sample((50_000,))[:, 0].log().mean()
    misleading_dirichlet = dirichlet(torch.cat([torch.ones(1), alpha[1:]]))
    divergence = torch.distributions.kl_divergence(misleading_dirichlet, dirichlet(torch.ones(3)))
    assert abs(compute_evidential_loss(logits, label, 0.5) - sampled - divergence / 2) < 0.01


def test_confidence_is_low_only_where_labels_conflict(classifier):
    contexts, confidence = classifier.predict(INTERPOLATED)
    assert (contexts[0], contexts[-1]) == (0, 1)
    assert min(confidence[0], confidence[-1]) > 0.8 > confidence[20]


def test_runtime_matches_torch_and_uses_default_at_low_confidence(classifier):
    contexts, confidence = classifier.predict(INTERPOLATED)
    selected_rows = create_policy(classifier).select(INTERPOLATED)[:, 0]
    np.testing.assert_array_equal(selected_rows, np.where(confidence >= 0.8, contexts + 1, 0))
    assert set(selected_rows) == {0, 1, 2}


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=3, max_size=8))
def test_majority_filter_is_independent_per_robot(classifier, wide_flags):
    policy = create_policy(classifier, window=3)
    for row in wide_flags:
        selected_rows = policy.select([WIDE if x else TIGHT for x in row])[:, 0]
    np.testing.assert_array_equal(selected_rows, 1 + (np.sum(wide_flags[-3:], axis=0) >= 2))


def test_reset_clears_one_robot_and_ties_select_latest_context(classifier):
    policy = create_policy(classifier, window=5)
    for _ in range(5):
        policy.select([WIDE, WIDE])
    policy.reset(0)
    assert policy.select([TIGHT, TIGHT])[:, 0].tolist() == [1, 2]
    assert policy.select([WIDE, TIGHT])[:, 0].tolist() == [2, 2]
