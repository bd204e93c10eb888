"""Warm start: initializes a session from a trained policy."""

import logging
import re
from pathlib import Path

import torch

from apple.configs.loader import Config
from apple.methods.apple import AppleLearner
from apple.methods.training.checkpoint import Checkpoint
from apple.methods.training.runs import Run
from apple.policies.cautious import CautiousPolicy
from apple.policies.loading import find_policy
from apple.policies.trained import TrainedPolicy
from apple.predictors.serialization import get_stored_key
from apple.robots.robot import Robot
from apple.robots.summary import get_robot_name
from apple.runtime.checks import InputError

logger = logging.getLogger(__name__)
_TRAINING_KEYS = re.compile(r"Experiment\.|\w*(Learner|Rater)\.")
_NETWORK_KEYS = re.compile(
    r"(StateEncoder|ParameterSpace|ParameterLibrary)\.|AppleLearner\.(policy|model)$"
    r"|\w+\.(hidden|library)$"
)
"""The keys that decide what the weights mean."""


class WarmStart:
    """The policy, feedback model and robot of an APPLE run in ``run_directory``."""

    def __init__(self, run_directory: str | Path) -> None:
        run = Run(find_policy(run_directory))
        self.policy = TrainedPolicy.load(run.folder)
        self._values = Config(run.config).literals()
        self._checkpoint = Checkpoint(run.folder / "checkpoint")
        policy_class = str(self._values.get("AppleLearner.policy", ""))
        if not (
            policy_class.endswith("CautiousPolicy")
            or (policy_class and self._checkpoint.file.is_file())
        ):
            raise InputError(
                f"{run_directory} holds no checkpoint of APPLE's networks. "
                "Start from pretrained, or a run of `apple train recommended` or `apple teach`."
            )

    def apply_settings(self, config: Config) -> Config:
        """Return ``config`` with this run's networks, and its robot unless it names another."""
        values = self._values.items()
        defaults = {key: x for key, x in values if not _TRAINING_KEYS.match(key)}
        overrides = {key: x for key, x in values if _NETWORK_KEYS.match(key)}
        return config.with_defaults(defaults).with_overrides(overrides)

    def load_weights(self, learner: AppleLearner) -> None:
        """Copy the weights into a learner. A head for other rating levels is converted."""
        env = learner.env
        if isinstance(learner.policy, CautiousPolicy) and self.policy.space != env.space:
            raise InputError(
                f"The policy to start from was trained on "
                f"{get_robot_name(self.policy.robot or Robot())}, with other parameter bounds than "
                f"those for {get_robot_name(env.robot)}. Drop --from, "
                "or start from a run of `apple train recommended` with the same --robot."
            )
        if self.policy.controller and env.controller not in (None, self.policy.controller):
            logger.warning(
                "The policy to start from was trained under %s, not %s.",
                self.policy.controller,
                env.controller,
            )
        if isinstance(learner.policy, CautiousPolicy):
            # The anchor retains the trained policy, so the model is fitted only to the new rater.
            learner.policy.start_from(self.policy)
            return
        weights = {}
        stored_arrays = self._checkpoint.read()[0]
        for name, initial_weights in learner.networks.state_dict().items():
            key = get_stored_key(name)
            stored_weights = torch.tensor(stored_arrays[key]) if key in stored_arrays else None
            if stored_weights is None or stored_weights.shape[1:] != initial_weights.shape[1:]:
                raise InputError(
                    f"The networks differ from those in {self._checkpoint.file} at {key}. "
                    "Remove the -p option that changes their shape."
                )
            has_same_shape = stored_weights.shape == initial_weights.shape
            weights[name] = (
                stored_weights
                if has_same_shape
                else _convert_head(stored_weights, len(initial_weights), name.endswith("bias"))
            )
        learner.networks.load_state_dict(weights)


def _convert_head(stored_weights: torch.Tensor, output_count: int, is_bias: bool) -> torch.Tensor:
    """Return the weights or biases of a last layer that ranks choices as the stored one does.

    Both head types encode the log odds of the best against the worst rating: a regression output
    ``y`` corresponds to the logit ``4 (y - 1/2)``, which has the same slope at ``y = 1/2``.
    """
    logit = (
        4 * (stored_weights[0] - 0.5 * is_bias)
        if len(stored_weights) == 1
        else stored_weights[-1] - stored_weights[0]
    )
    if output_count == 1:
        return (logit / 4 + 0.5 * is_bias)[None]
    return torch.stack(
        [coefficient * logit for coefficient in torch.linspace(-0.5, 0.5, output_count)]
    )
