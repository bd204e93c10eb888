"""Comparisons of each policy with the robot's own configuration: results and parameter values."""

from collections.abc import Mapping
from typing import NamedTuple

from apple.evaluation.results import Results
from apple.evaluation.statistics import SIGNIFICANCE_LEVEL, compute_paired_p_value
from apple.policies.base import ParameterPolicy
from apple.robots.robot import Robot


class BaselineComparison(NamedTuple):
    """A policy against ``default``. Times are mean seconds, a failure counted as the time limit."""

    baseline_time: float
    policy_time: float
    p_value: float
    """From a paired t-test on the per-world means; with one world, on its runs."""
    baseline_collision_count: int
    policy_collision_count: int

    @property
    def relative_change(self) -> float:
        """The change in time, as a fraction of ``baseline_time``."""
        return self.policy_time / self.baseline_time - 1 if self.baseline_time else 0.0

    @property
    def is_significant(self) -> bool:
        """Whether ``p_value`` is below the significance level."""
        return self.p_value < SIGNIFICANCE_LEVEL

    @property
    def has_more_collisions(self) -> bool:
        """Whether the policy collided more often than the baseline."""
        return self.policy_collision_count > self.baseline_collision_count

    def __str__(self) -> str:
        conclusion = "no significant change"
        if self.is_significant:
            conclusion = f"significantly {'faster' if self.relative_change < 0 else 'SLOWER'}"
        return (
            f"{self.baseline_time:.1f} s -> {self.policy_time:.1f} s "
            f"({self.relative_change:+.0%}, {conclusion}, p = {self.p_value:.2g}); "
            f"collisions {self.baseline_collision_count} -> {self.policy_collision_count}"
            f"{', MORE than before' if self.has_more_collisions else ''}"
        )


class ParameterChange(NamedTuple):
    """The robot's value of one parameter, and the value that a policy sets."""

    robot_value: float
    policy_value: float


def compare_with_default(results: Results) -> dict[str, BaselineComparison]:
    """Compare every other policy with ``default``. Empty if ``default`` was not evaluated."""
    if "default" not in results.policies:
        return {}
    return {name: _compare_policy(results, name) for name in results.policies if name != "default"}


def _compare_policy(results: Results, policy: str) -> BaselineComparison:
    baseline_times = results.penalised_times("default")
    policy_times = results.penalised_times(policy)
    differences = baseline_times - policy_times
    paired_differences = differences.mean(axis=1) if len(differences) > 1 else differences[0]
    return BaselineComparison(
        baseline_time=float(baseline_times.mean()),
        policy_time=float(policy_times.mean()),
        p_value=compute_paired_p_value(paired_differences),
        baseline_collision_count=_count_collisions(results, "default"),
        policy_collision_count=_count_collisions(results, policy),
    )


def _count_collisions(results: Results, policy: str) -> int:
    return int((results.column(policy, "outcome") == "collided").sum())


def find_parameter_changes(
    policies: Mapping[str, ParameterPolicy], robot: Robot
) -> dict[str, dict[str, ParameterChange]]:
    """Return, for each policy with constant parameters, those that differ from the robot's."""
    specs = robot.get_parameter_specs()
    changes_by_policy = {}
    for policy_name, policy in policies.items():
        changes = {
            name: ParameterChange(specs[name].default, value)
            for name, value in _get_constant_values(policy).items()
            if value != specs[name].default
        }
        if changes:
            changes_by_policy[policy_name] = changes
    return changes_by_policy


def _get_constant_values(policy: ParameterPolicy) -> Mapping[str, float]:
    """Return the parameter values of a policy that never varies them; otherwise an empty dict."""
    bounds = policy.space.bounds
    if all(low == high for low, high in bounds.values()):
        return {name: low for name, (low, _) in bounds.items()}
    return getattr(policy, "fixed_values", None) or {}
