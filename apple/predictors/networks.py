"""Shared torch utilities: devices, layers, the optimizer, and weight export to NumPy."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.adam import adam as adam_step

from apple.runtime.checks import InputError, check_integer, check_number

Arrays = dict[str, np.ndarray]
_ADAM_OPTIONS = ("lr", "eps", "weight_decay", "amsgrad", "maximize", "fused")


def check_device(name: Any) -> torch.device:
    """Return the torch device ``name``; raise ``InputError`` if it cannot allocate a tensor."""
    try:
        torch.zeros(1, device=str(name)).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).split("\n")[0][:80]
        raise InputError(f"The device {name!r} is not usable here ({cause}). Try 'cpu'.") from None
    return torch.device(name)


def check_widths(name: str, widths: Any) -> tuple[int, ...]:
    """Return ``widths`` as a validated tuple of hidden layer widths."""
    if not isinstance(widths, list | tuple) or not widths:
        raise InputError(f"{name} must list the layers' widths, as in (128, 128), not {widths!r}.")
    check_integer(f"The number of layers in {name}", len(widths), 1, 10)
    return tuple(check_integer(name, width, 1, 4096) for width in widths)


def create_mlp(widths: Sequence[int]) -> nn.Sequential:
    """Return a multilayer perceptron with these layer ``widths`` and ReLU activations."""
    layers = [
        layer
        for input_width, output_width in itertools.pairwise(widths)
        for layer in (nn.Linear(input_width, output_width), nn.ReLU(inplace=True))
    ]
    return nn.Sequential(*layers[:-1])


def create_adam(parameters: Iterable[Any], name: str, learning_rate: float) -> torch.optim.Adam:
    """Return a fused Adam optimizer, which is several times faster for small networks."""
    return torch.optim.Adam(parameters, check_number(name, learning_rate, 1e-9, 1.0), fused=True)


def apply_gradient_step(optimizer: torch.optim.Adam, loss: torch.Tensor) -> None:
    """Minimize ``loss`` by one step, computing gradients only for the optimizer's parameters."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
        weight.grad = gradient
    if not optimizer.state:
        optimizer.step()
        return
    # Once Adam's state exists, its functional form gives the same result in 10% less update time.
    with torch.no_grad():
        for group in optimizer.param_groups:
            states = [optimizer.state[weight] for weight in group["params"]]
            adam_step(
                group["params"],
                [weight.grad for weight in group["params"]],
                [state["exp_avg"] for state in states],
                [state["exp_avg_sq"] for state in states],
                [],
                [state["step"] for state in states],
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                **{key: group[key] for key in _ADAM_OPTIONS},
            )


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """Return a copy of a tensor as an array."""
    return tensor.detach().cpu().numpy().copy()


def export_linear_layers(modules: Iterable[nn.Module]) -> Arrays:
    """Return the weights of the linear layers in the format of :mod:`apple.runtime.networks`."""
    arrays: Arrays = {}
    for index, layer in enumerate(module for module in modules if isinstance(module, nn.Linear)):
        arrays |= {f"weight{index}": to_numpy(layer.weight.T), f"bias{index}": to_numpy(layer.bias)}
    return arrays
