"""APPLD: adaptive planner parameter learning from demonstration (Xiao et al., 2020)."""

from collections.abc import Callable

import numpy as np

from apple.envs.vector import JackalVectorEnv
from apple.imports import import_extra
from apple.methods.imitation.context_learner import ContextLearner, DemonstrationSource
from apple.methods.imitation.demonstrations import Demonstration
from apple.methods.imitation.imitator import Imitator
from apple.methods.imitation.teleoperator import SimulatedTeleoperator
from apple.parameters import ParameterLibrary
from apple.predictors.context import ContextClassifier
from apple.runtime.checks import BoolArray, check_number
from apple.sim.simulator import Simulator

_MAX_RANGE_METERS = 5.0
"""Ranges are clipped to this, as longer ones do not distinguish contexts."""


def cut_at_changes(
    demonstration: Demonstration, penalty: float, shortest: float
) -> list[BoolArray]:
    """Return a row mask for each segment in which the scans and commands are stationary.

    PELT detects shifts in the mean of four standardised features: the mean and the standard
    deviation of the ranges, v, and the magnitude of w.

    Args:
        demonstration: The recording to segment.
        penalty: The cost of a change point, in squared error summed over the features, times
            seconds.
        shortest: The minimum duration of a segment, in seconds.
    """
    rows = np.flatnonzero(demonstration.driven)
    ranges = np.fmin(demonstration.ranges[rows], _MAX_RANGE_METERS).clip(0)
    v, w = demonstration.commands[rows].T
    features = np.column_stack([ranges.mean(axis=1), ranges.std(axis=1), v, abs(w)]).astype(float)
    features = (features - features.mean(axis=0)) / features.std(axis=0).clip(0.05)
    interval = float(np.median(np.diff(demonstration.times[rows])))
    min_row_count = max(round(shortest / interval), 2)
    segment_ends = [len(rows)]
    if len(rows) >= 2 * min_row_count:
        # With a linear kernel this is PELT on squared error, in compiled code.
        detector = import_extra("ruptures", "appld").KernelCPD(min_size=min_row_count)
        segment_ends = detector.fit_predict(features, pen=penalty / interval)
    row_indices = np.arange(len(demonstration.times))
    return [np.isin(row_indices, segment) for segment in np.split(rows, segment_ends[:-1])]


class AppldLearner(ContextLearner):
    """Segments a complete demonstration into contexts, and fits a parameter set to each.

    Its classifier is not evidential, so the policy never falls back on the robot's own parameters.
    The arguments that are not listed are :class:`~apple.AppliLearner`'s.

    Args:
        demonstrations: Demonstrations, or their path. By default, the teleoperator records one.
        penalty: Higher values give fewer contexts. See
            :func:`~apple.methods.appld.cut_at_changes`.
        shortest: The minimum duration of a context, in seconds.
    """

    def __init__(
        self,
        env: JackalVectorEnv,
        demonstrations: DemonstrationSource = None,
        penalty: float = 2.0,
        shortest: float = 1.5,
        teleoperator: SimulatedTeleoperator | None = None,
        imitator: Imitator | None = None,
        library: ParameterLibrary | None = None,
        classifier: Callable[..., ContextClassifier] = ContextClassifier,
        window: int = 3,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        import_extra("ruptures", "appld")
        self.penalty = check_number("AppldLearner.penalty", penalty, 1e-6)
        self.shortest = check_number("AppldLearner.shortest", shortest, 0, 1e6)
        super().__init__(
            env,
            demonstrations=demonstrations,
            simulated_count=1,
            teleoperator=teleoperator,
            imitator=imitator,
            library=library,
            classifier=classifier,
            confidence=None,
            window=window,
            seed=seed,
            device=device,
        )

    def _record_demonstration(
        self, simulator: Simulator, index: int, rng: np.random.Generator
    ) -> Demonstration:
        return self.teleoperator.demonstrate(simulator, rng)

    def _segment_demonstration(self, demonstration: Demonstration) -> list[BoolArray]:
        return cut_at_changes(demonstration, self.penalty, self.shortest)
