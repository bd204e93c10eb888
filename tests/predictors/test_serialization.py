import re

import numpy as np
import pytest
import torch
from torch import nn

import apple
from apple.predictors import serialization
from apple.predictors.serialization import restore_module, serialize_module

SPACE = apple.ParameterSpace()
MODEL_PATHS = {"model.state_layer", "model.parameter_layer", "model.layers", "model.optimizer"}


def create_model():
    return apple.FeedbackModel(4, SPACE, hidden=(3, 3))


def create_trained_networks(**modules):
    """Return the modules as a learner holds them, after one step of each optimizer."""
    networks = nn.ModuleDict(modules)
    for parameter in networks.parameters():
        parameter.grad = torch.ones_like(parameter)
    for module in networks.modules():
        for value in vars(module).values():
            if isinstance(value, torch.optim.Optimizer):
                value.step()
    return networks


@pytest.mark.parametrize(
    ("name", "create_module", "expected_paths"),
    [
        ("policy", lambda: apple.LibraryPolicy(create_model()), MODEL_PATHS),
        (
            "policy",
            lambda: apple.GaussianSACPolicy(create_model()),
            MODEL_PATHS | {"actor", "log_alpha", "optimizer"},
        ),
        (
            "policy",
            lambda: apple.CautiousPolicy(create_model()),
            MODEL_PATHS | {"actor", "anchor", "optimizer"},
        ),
        (
            "policy",
            lambda: apple.TD3Policy(4, SPACE, hidden=(3,)),
            {"actor", "critic.weights", "critic.biases", "actor_optimizer", "critic_optimizer"}
            | {"target_actor", "target_critic.weights", "target_critic.biases", "updates"},
        ),
        (
            "classifier",
            lambda: apple.ContextClassifier(apple.StateEncoder(pool=10), 2),
            {"convolution", "layers", "optimizer"},
        ),
    ],
)
def test_built_in_module_round_trips_under_pinned_keys(name, create_module, expected_paths):
    arrays = serialize_module(create_trained_networks(**{name: create_module()}))
    paths = {re.sub(r"(\.\d+)?(\.weight|\.bias)?(/.*)?$", "", key) for key in arrays}
    assert paths == {f"{name}.{path}" for path in expected_paths}
    assert set(".".join(paths).split(".")) <= set(serialization.STORED_NAMES.values())
    restored = nn.ModuleDict({name: create_module()})
    restore_module(restored, arrays | {"buffer:values": np.zeros(1)})
    np.testing.assert_equal(serialize_module(restored), arrays)


def test_renamed_attribute_keeps_stored_key(monkeypatch):
    arrays = serialize_module(create_trained_networks(model=create_model()))
    monkeypatch.setattr(serialization, "STORED_NAMES", {"predictor": "model"})
    renamed = nn.ModuleDict({"predictor": create_model()})
    restore_module(renamed, arrays)
    np.testing.assert_equal(serialize_module(renamed), arrays)


@pytest.mark.parametrize(
    "key", ["model.layers.9.weight", "model.optimizer/99/step", "model.scheduler/0/step"]
)
def test_restore_rejects_unknown_key(key):
    networks = create_trained_networks(model=create_model())
    with pytest.raises(apple.InputError, match=f"unknown key '{key}'"):
        restore_module(networks, serialize_module(networks) | {key: np.zeros(1)})
