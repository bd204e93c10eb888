"""Converts a learner to a policy that is verified to compute the trained function."""

import logging
import math

import torch

from apple.methods.learner import Learner
from apple.policies.base import ParameterPolicy
from apple.policies.trained import TrainedPolicy
from apple.policies.verification import RoundTripError

logger = logging.getLogger(__name__)
_PERTURBATION_COUNT = 3


def freeze_policy(learner: Learner) -> TrainedPolicy:
    """Return the learner's policy, with the robot and controller of its environment."""
    policy = learner.freeze()
    policy.robot = learner.env.robot
    policy.controller = learner.env.controller
    return policy


def check_savable(learner: Learner) -> None:
    """Raise unless the learner's policy is the same function after saving and loading."""
    policy = freeze_policy(learner)
    if not isinstance(policy, TrainedPolicy):
        raise RoundTripError(
            f"{type(learner).__name__}.freeze returns a {type(policy).__name__}, and a run can "
            "store only a TrainedPolicy. Return one, or train without a run."
        )
    policy.check_round_trip()
    _check_perturbed_weights(learner)


def get_live_policy(learner: Learner) -> ParameterPolicy | None:
    """Return the learner's torch policy, if it has one."""
    policy = getattr(getattr(learner, "learner", learner), "policy", None)
    return policy if isinstance(policy, ParameterPolicy) else None


def get_final_policy(learner: Learner) -> ParameterPolicy:
    """Return the frozen policy, or the torch policy if freezing would change its function."""
    try:
        return freeze_policy(learner)
    except RoundTripError as error:
        if (policy := get_live_policy(learner)) is None:
            raise
        logger.warning("train() returns the torch policy itself. %s", error)
        return policy


@torch.no_grad()
def _check_perturbed_weights(learner: Learner) -> None:
    """Freeze with random weights, since initial ones, such as zeros, can hide a difference."""
    generator = torch.Generator().manual_seed(0)
    originals = [(weight, weight.clone()) for weight in learner.networks.parameters()]
    try:
        for _ in range(_PERTURBATION_COUNT):
            for weight, _original in originals:
                scale = math.sqrt(2 / weight[0].numel()) if weight.ndim > 1 else 0.3
                weight.copy_(scale * torch.randn(weight.shape, generator=generator))
            learner.freeze()
    finally:
        for weight, original in originals:
            weight.copy_(original)
