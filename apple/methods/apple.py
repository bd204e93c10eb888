"""APPLE: adaptive planner parameter learning from evaluative feedback (Wang et al., 2021)."""

import math
from collections.abc import Callable

import numpy as np

from apple.envs.step import Step
from apple.envs.vector import JackalVectorEnv
from apple.feedback.credit import Credit
from apple.feedback.human import HumanRater
from apple.feedback.raters import Rater, SimulatedRater
from apple.fields import check_factory, check_instance
from apple.methods.off_policy import OffPolicyLearner
from apple.methods.targets import Horizon, Targets
from apple.policies.gaussian import GaussianSACPolicy
from apple.policies.learning import FeedbackPolicy
from apple.policies.trained import TrainedPolicy
from apple.predictors.feedback import FeedbackModel
from apple.runtime.checks import FloatArray, InputError, check_flag, check_number

_MAX_UNRATED_DECISIONS = 10_000
_MIN_UNRATED_SECONDS = 100.0
"""The minimum driving time per robot, so that a large fleet can be rated once per episode."""


class AppleLearner(OffPolicyLearner):
    """Collects ratings, fits a model to them, and optimizes the policy against that model.

    Args:
        env: The training environment.
        rater: The source of ratings; by default, the paper's simulated rater with three levels.
        policy: Builds the policy from the model: a class, or a ``functools.partial`` of one.
        model: Builds the model from ``features``, ``space``, ``levels`` and ``device``.
        batch_size: Ratings per gradient step.
        updates_per_signal: Gradient steps per rating.
        early_updates: Additional gradient steps, as a multiple of the square root of the rating
            count, so that the first ratings are fitted fully.
        capacity: The size of the replay buffer, in decisions.
        credit: The distribution of rating delays. By default a rating applies to its own period.
        horizon: The lookahead of a decision's target. By default, the target is its own rating.
        mirror: Whether to augment each batch with mirrored states.
        seed: Seeds the episodes, the weights and the exploration.
        device: The torch device.
    """

    def __init__(
        self,
        env: JackalVectorEnv,
        rater: Rater | None = None,
        policy: Callable[[FeedbackModel], FeedbackPolicy] = GaussianSACPolicy,
        model: Callable[..., FeedbackModel] = FeedbackModel,
        batch_size: int = 256,
        updates_per_signal: float = 0.0625,
        early_updates: float = 0.0,
        capacity: int = 1_000_000,
        credit: Credit | None = None,
        horizon: Horizon | None = None,
        mirror: bool = False,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(env, batch_size, updates_per_signal, capacity, seed, device)
        env = self.env
        self.rater: Rater = check_instance("AppleLearner.rater", rater or SimulatedRater(), Rater)
        self.early_updates = check_number("AppleLearner.early_updates", early_updates, 0, 1000)
        self.model = check_factory("AppleLearner.model", model)(
            features=env.features, space=env.space, levels=self.rater.levels, device=device
        )
        created_policy = check_factory("AppleLearner.policy", policy)(self.model)
        self.policy: FeedbackPolicy = check_instance(
            "AppleLearner.policy", created_policy, FeedbackPolicy
        )
        self._register_policy(self.policy)
        lag_probabilities = check_instance(
            "AppleLearner.credit", credit or Credit(0), Credit
        ).weights(env.period)
        if horizon is not None:
            check_instance("AppleLearner.horizon", horizon, Horizon)
            if horizon.collision < 0 and self.model.head != "mse":
                raise InputError("A negative Horizon.collision needs FeedbackModel.head = 'mse'.")
        self.targets = Targets(self.buffer, lag_probabilities, horizon, env.period)
        self.mirror = check_flag("AppleLearner.mirror", mirror)
        self._unrated_decision_count = 0

    def advance(self, budget: int) -> None:
        """Drive for one period while running the pending updates, then collect its ratings."""
        self.policy.progress = self.signals / budget
        step = self._drive_period(self.policy.select(self.env.states, self.rng))
        ratings = self._collect_ratings(step, budget - self.signals)
        self.buffer.add(step, ratings)
        new_ratings = ratings[~np.isnan(ratings)]
        self._pending_updates += self.updates_for(
            self.signals + len(new_ratings)
        ) - self.updates_for(self.signals)
        self.signals += len(new_ratings)
        self.notes.setdefault("rating", []).extend(new_ratings)

    def updates_for(self, signals: int) -> float:
        """Return the total number of gradient steps for a total of ``signals`` ratings."""
        return self.updates_per_signal * signals + self.early_updates * signals**0.5

    def update(self) -> None:
        """Take one gradient step on a batch from the replay buffer."""
        rows, targets = self.targets.sample_batch(self.rng, self.batch_size)
        if not len(rows):
            return
        states = self.buffer.states[rows]
        if self.mirror:
            states[::2] = self.env.encoder.mirror(states[::2])
        batch = map(self.model.as_tensor, (states, self.buffer.normalized_actions[rows], targets))
        self.policy.signals = self.signals
        self.note(**self.policy.learn(*batch))

    def freeze(self) -> TrainedPolicy:
        """Return the greedy policy."""
        return self.policy.freeze()

    def _collect_ratings(self, step: Step, max_rating_count: int) -> FloatArray:
        ratings = np.array(self.rater.rate(step, self.rng), float)
        if ratings.shape != (self.env.num_envs,) or ((ratings < 0) | (ratings > 1)).any():
            raise InputError(
                f"{type(self.rater).__name__}.rate must return one rating per robot, "
                f"from 0 to 1 or NaN, not {ratings}."
            )
        self._check_rater_responds(ratings)
        ratings[~self.env.fleet.valid()] = np.nan
        ratings[np.cumsum(~np.isnan(ratings)) > max_rating_count] = np.nan
        return ratings

    def _check_rater_responds(self, ratings: FloatArray) -> None:
        """Raise if an automatic rater returns only NaN, since training would never end."""
        if isinstance(self.rater, HumanRater) or not np.isnan(ratings).all():
            self._unrated_decision_count = 0
            return
        self._unrated_decision_count += len(ratings)
        min_period_count = math.ceil(_MIN_UNRATED_SECONDS / self.env.period)
        limit = max(_MAX_UNRATED_DECISIONS, len(ratings) * min_period_count)
        if self._unrated_decision_count >= limit:
            raise InputError(
                f"{type(self.rater).__name__}.rate returned NaN for "
                f"{self._unrated_decision_count:,} consecutive decisions, and only ratings count "
                "as signals. Return a rating from 0 to 1 for some decisions."
            )
