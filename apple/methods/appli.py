"""APPLI: adaptive planner parameter learning from interventions (Wang et al., 2020)."""

from collections.abc import Callable

import numpy as np

from apple.envs.vector import JackalVectorEnv
from apple.methods.imitation.context_learner import ContextLearner, DemonstrationSource
from apple.methods.imitation.demonstrations import Demonstration
from apple.methods.imitation.imitator import Imitator
from apple.methods.imitation.teleoperator import SimulatedTeleoperator
from apple.parameters import ParameterLibrary
from apple.predictors.context import ContextClassifier
from apple.runtime.checks import BoolArray, InputError, check_integer, check_number
from apple.sim.simulator import Simulator


class AppliLearner(ContextLearner):
    """Fits a parameter set to each takeover, and selects it where the scan is similar.

    Args:
        env: A simulated environment, which defines the planner, parameters, states and worlds.
        demonstrations: Recorded takeovers, or their path. By default, the teleoperator records
            them.
        failures: The number of type A takeovers that the teleoperator records.
        slow_spots: The number of type B takeovers.
        teleoperator: The simulated person.
        imitator: Fits a parameter set to a takeover.
        library: Select each takeover's set from this library, instead of searching the space.
        classifier: Builds the classifier from ``encoder``, ``contexts``, ``evidential`` and
            ``device``.
        confidence: The threshold below which the policy uses the robot's own parameters.
        window: The number of recent predictions in the policy's majority vote.
        seed: Seeds the takeovers, the search and the weights.
        device: The torch device.
    """

    def __init__(
        self,
        env: JackalVectorEnv,
        demonstrations: DemonstrationSource = None,
        failures: int = 2,
        slow_spots: int = 2,
        teleoperator: SimulatedTeleoperator | None = None,
        imitator: Imitator | None = None,
        library: ParameterLibrary | None = None,
        classifier: Callable[..., ContextClassifier] = ContextClassifier,
        confidence: float = 0.8,
        window: int = 3,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self._takeover_kinds = ["failure"] * check_integer(
            "AppliLearner.failures", failures, 0, 1000
        )
        self._takeover_kinds += ["slow"] * check_integer(
            "AppliLearner.slow_spots", slow_spots, 0, 1000
        )
        if not self._takeover_kinds and demonstrations is None:
            raise InputError("APPLI needs a takeover. Raise AppliLearner.failures or .slow_spots.")
        super().__init__(
            env,
            demonstrations=demonstrations,
            simulated_count=len(self._takeover_kinds),
            teleoperator=teleoperator,
            imitator=imitator,
            library=library,
            classifier=classifier,
            confidence=check_number("AppliLearner.confidence", confidence),
            window=window,
            seed=seed,
            device=device,
        )

    def _record_demonstration(
        self, simulator: Simulator, index: int, rng: np.random.Generator
    ) -> Demonstration | None:
        return self.teleoperator.intervene(simulator, self._takeover_kinds[index], rng)

    def _segment_demonstration(self, demonstration: Demonstration) -> list[BoolArray]:
        return [demonstration.driven]
