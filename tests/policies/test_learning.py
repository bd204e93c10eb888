"""Each policy, with each head, on a task with a known optimum."""

import json

import numpy as np
import pytest
import torch

import apple
from apple import FeedbackModel, GaussianSACPolicy, InputError, LibraryPolicy

SPACE = apple.ParameterSpace({"speed": (0, 2), "turn": (-1, 1)})
LIBRARY = apple.ParameterLibrary(
    {
        "slow": {"speed": 0.4, "turn": 0.5},
        "middle": {"speed": 1, "turn": 0},
        "fast": {"speed": 1.6, "turn": -0.5},
    }
)
ENCODER = apple.StateEncoder(beams=2)
STATES = np.array([[-0.5, 0, 0], [0.5, 0, 0]])
OPTIMAL_PARAMETERS = np.array([[0.4, 0.5], [1.6, -0.5]])
POLICY_FACTORIES = {
    "library": lambda model: LibraryPolicy(model, LIBRARY, 0.5, 0.5),
    "gaussian": lambda model: GaussianSACPolicy(
        model, (32, 32), 3e-3, entropy=-1, alpha_learning_rate=0.02
    ),
}


@pytest.fixture(autouse=True)
def configure_torch():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.mark.parametrize("levels", [3, None])
@pytest.mark.parametrize("head", ["cross_entropy", "mse"])
@pytest.mark.parametrize("kind", POLICY_FACTORIES)
def test_policy_learns_optimal_parameters_for_each_state(kind, head, levels, tmp_path):
    policy = POLICY_FACTORIES[kind](FeedbackModel(3, SPACE, levels, head, (32, 32), 5e-3))
    rng = np.random.default_rng(0)
    discretize = apple.FeedbackDiscretizer(levels, -1, 0)
    for _ in range(600):
        state_indices = rng.integers(2, size=64)
        # The uniform samples represent the early exploration in a replay buffer.
        parameters = np.vstack(
            [policy.select(STATES[state_indices[:48]], rng), SPACE.sample(rng, 16)]
        )
        losses = policy.update(
            STATES[state_indices],
            parameters,
            discretize(-np.linalg.norm(parameters - OPTIMAL_PARAMETERS[state_indices], axis=1)),
        )
    # With three levels, all parameters within 1/3 of the optimum have the same rating.
    assert np.linalg.norm(policy.select(STATES) - OPTIMAL_PARAMETERS, axis=1).max() < (
        1 / 3 if levels else 0.2
    )
    assert (
        policy.model.predict(STATES, OPTIMAL_PARAMETERS)
        > policy.model.predict(STATES, OPTIMAL_PARAMETERS[::-1]) + 0.3
    ).all()
    if kind == "gaussian":
        assert losses["entropy"] == pytest.approx(policy.target_entropy, abs=1)

    policy.encoder = ENCODER
    policy.freeze().save(tmp_path)
    states = rng.uniform(-0.5, 0.5, (200, 3))
    np.testing.assert_allclose(
        apple.load_policy(tmp_path).select(states), policy.select(states), atol=1e-5
    )


@pytest.mark.parametrize(
    ("corrupt_files", "expected_message"),
    [
        (lambda directory: (directory / "policy.safetensors").write_bytes(b"junk"), "damaged"),
        (lambda directory: (directory / "policy.safetensors").unlink(), "damaged"),
        (lambda directory: (directory / "policy.json").write_text("{"), "damaged"),
        (
            lambda directory: (directory / "policy.json").write_text(json.dumps({"format": 1})),
            "missing",
        ),
        (
            lambda directory: (directory / "policy.json").write_text(json.dumps({"format": 99})),
            "later release",
        ),
        (lambda directory: (directory / "policy.json").unlink(), "no policy.json"),
    ],
)
def test_load_policy_rejects_corrupt_files(tmp_path, corrupt_files, expected_message):
    GaussianSACPolicy(FeedbackModel()).freeze().save(tmp_path)
    corrupt_files(tmp_path)
    with pytest.raises(InputError, match=expected_message):
        apple.load_policy(tmp_path)


@pytest.mark.parametrize(
    ("operation", "expected_message"),
    [
        (lambda: FeedbackModel(head="msee"), "Did you mean 'mse'"),
        (lambda: FeedbackModel(device="cuda:99"), "not usable"),
        (lambda: FeedbackModel(hidden=128), "widths"),
        (lambda: LibraryPolicy(FeedbackModel()).select(np.zeros(721)), r"shape \(n, 721\)"),
        (lambda: FeedbackModel(3, SPACE).fit(STATES, OPTIMAL_PARAMETERS, [0, 2]), "from 0"),
    ],
)
def test_invalid_argument_raises_input_error(operation, expected_message):
    with pytest.raises(InputError, match=expected_message):
        operation()


def test_load_policy_accepts_yaml_with_bom_crlf_and_aliases(tmp_path):
    text = "\ufeff# mine\nTrajectoryPlannerROS:\n  pdist_scale: 5e-1  # old name\n"
    text += "  vx_samples: 1e1\ninflation_radius: .2\n"
    (tmp_path / "set.yaml").write_text(text, encoding="utf-8", newline="\r\n")
    policy = apple.load_policy(tmp_path / "set.yaml")
    assert policy.space.to_dict(policy.select([[]])[0]) == {
        "path_distance_bias": 0.5,
        "vx_samples": 10,
        "inflation_radius": 0.2,
    }


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("max_vel: 1", "Did you mean"),
        ("max_vel_x: .nan", "finite"),
        ("max_vel_x: 50", "between"),
        ("vx_samples: 6.5", "whole"),
        ("max_vel_x: 1\nmax_vel_x: 2", "duplicate"),
        ("a: {inflation_radius: 0.1}\nb: {inflation_radius: 0.2}", "both"),
        ("!!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "no values"),
    ],
)
def test_load_policy_rejects_invalid_yaml(tmp_path, text, expected_message):
    (tmp_path / "set.yaml").write_text(text)
    with pytest.raises(InputError, match=f"set.yaml.*{expected_message}"):
        apple.load_policy(tmp_path / "set.yaml")
