"""The checkpoint format of torch modules: their weights and optimizer state as named arrays.

A weight's key is a dotted path, as in ``policy.actor.0.weight``. An optimizer's keys append a
parameter index and a state name to its path, as in ``policy.optimizer/0/exp_avg``.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from apple.predictors.networks import Arrays, to_numpy
from apple.runtime.checks import InputError

STORED_NAMES = frozendict(
    actor="actor",
    actor_optimizer="actor_optimizer",
    anchor="anchor",
    biases="biases",
    classifier="classifier",
    convolution="convolution",
    critic="critic",
    critic_optimizer="critic_optimizer",
    layers="layers",
    log_alpha="log_alpha",
    model="model",
    optimizer="optimizer",
    parameter_layer="parameter_layer",
    policy="policy",
    state_layer="state_layer",
    target_actor="target_actor",
    target_critic="target_critic",
    updates="updates",
    weights="weights",
)
"""For each attribute of a built-in module, its path segment in a checkpoint.

The values are the file format: to rename an attribute, change only its key here. Attributes of
torch's layers and of a user's modules are stored under their own names.
"""


def get_stored_key(attribute_path: str) -> str:
    """Return the checkpoint key of a dotted attribute path."""
    return ".".join(STORED_NAMES.get(name, name) for name in attribute_path.split("."))


def serialize_module(module: nn.Module) -> Arrays:
    """Return the weights of ``module``, and the state of each optimizer in it or a submodule."""
    arrays = {get_stored_key(path): to_numpy(value) for path, value in module.state_dict().items()}
    for prefix, optimizer in _find_optimizers(module).items():
        for index, state in optimizer.state_dict()["state"].items():
            arrays |= {f"{prefix}/{index}/{name}": to_numpy(value) for name, value in state.items()}
    return arrays


def restore_module(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Load the output of :func:`serialize_module` into ``module``.

    Keys outside the paths of its submodules belong to the caller, and are skipped.

    Raises:
        InputError: If a key under a submodule's path names no weight or optimizer state.
    """
    weight_paths = {get_stored_key(path): path for path in module.state_dict()}
    optimizers = _find_optimizers(module)
    state_prefixes = {
        f"{prefix}/{index}": (prefix, index)
        for prefix, optimizer in optimizers.items()
        for index in range(sum(len(group["params"]) for group in optimizer.param_groups))
    }
    submodule_prefixes = tuple(f"{get_stored_key(name)}." for name, _ in module.named_children())
    optimizer_states: dict[str, dict[int, dict[str, torch.Tensor]]] = {
        key: {} for key in optimizers
    }
    for key, array in arrays.items():
        state_prefix, _, state_name = key.rpartition("/")
        if state_prefix in state_prefixes:
            prefix, index = state_prefixes[state_prefix]
            optimizer_states[prefix].setdefault(index, {})[state_name] = torch.tensor(array)
        elif key.startswith(submodule_prefixes) and key not in weight_paths:
            raise InputError(f"unknown key {key!r}, which matches no weight or optimizer state")
    module.load_state_dict({path: torch.tensor(arrays[key]) for key, path in weight_paths.items()})
    for prefix, optimizer in optimizers.items():
        optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_states[prefix]})


def _find_optimizers(module: nn.Module) -> dict[str, torch.optim.Optimizer]:
    """Return the optimizers that ``module`` and its submodules hold, by stored path."""
    return {
        get_stored_key(f"{path}.{name}"): value
        for path, submodule in module.named_modules()
        for name, value in vars(submodule).items()
        if isinstance(value, torch.optim.Optimizer)
    }
