"""Policies, which map a state to planner parameters."""

lazy from apple.policies.base import ParameterPolicy
lazy from apple.policies.cautious import CautiousPolicy
lazy from apple.policies.controls import FixedPolicy, RandomPolicy
lazy from apple.policies.gaussian import GaussianSACPolicy
lazy from apple.policies.library import LibraryPolicy
lazy from apple.policies.loading import load_policy
lazy from apple.policies.td3 import TD3Policy
lazy from apple.policies.trained import LearnedLibrary, TrainedPolicy

__all__ = [
    "CautiousPolicy",
    "FixedPolicy",
    "GaussianSACPolicy",
    "LearnedLibrary",
    "LibraryPolicy",
    "ParameterPolicy",
    "RandomPolicy",
    "TD3Policy",
    "TrainedPolicy",
    "load_policy",
]
