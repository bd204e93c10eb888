"""The base of APPLI and APPLD: a parameter set per context, and a context classifier."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from apple.envs.fleet import SimulatedFleet
from apple.envs.vector import JackalVectorEnv
from apple.fields import check_factory, check_instance
from apple.methods.imitation.demonstrations import Demonstration, load_demonstrations
from apple.methods.imitation.imitator import Imitator
from apple.methods.imitation.teleoperator import SimulatedTeleoperator
from apple.methods.learner import Learner
from apple.parameters import ParameterLibrary
from apple.policies.trained import TrainedPolicy
from apple.policies.verification import (
    create_network_error,
    sample_states,
    translate_conversion_errors,
)
from apple.predictors.context import ContextClassifier
from apple.predictors.networks import Arrays, to_numpy
from apple.robots.scaling import get_default_values
from apple.runtime.checks import BoolArray, FloatArray, InputError, check_integer, check_number
from apple.runtime.encoder import Readings
from apple.runtime.networks import ContextualNetwork
from apple.sim.simulator import Simulator

DemonstrationSource = Sequence[Demonstration | str | Path] | str | Path | None
_BATCH_SIZE = 64


class ContextLearner(Learner):
    """Imitates one demonstration per round, and then trains the classifier.

    A signal is one labelled scan that the classifier trains on, so the first rounds consume none.
    The arguments are described under :class:`~apple.AppliLearner`; ``simulated_count`` is the
    number of demonstrations that the teleoperator attempts.
    """

    def __init__(
        self,
        env: JackalVectorEnv,
        *,
        demonstrations: DemonstrationSource,
        simulated_count: int,
        teleoperator: SimulatedTeleoperator | None,
        imitator: Imitator | None,
        library: ParameterLibrary | None,
        classifier: Callable[..., ContextClassifier],
        confidence: float | None,
        window: int,
        seed: int,
        device: str,
    ) -> None:
        super().__init__(env, seed, device)
        name = type(self).__name__
        fleet = self.env.fleet
        if not isinstance(fleet, SimulatedFleet):
            raise InputError(
                f"{name} replays recordings through the simulated planner. Give it a simulated "
                "env with your robot's settings, and your recordings as demonstrations."
            )
        self._simulator = fleet.simulator
        self.demonstrations = (
            None if demonstrations is None else load_demonstrations(demonstrations)
        )
        self._demonstration_count = (
            len(self.demonstrations) if self.demonstrations else simulated_count
        )
        self.teleoperator: SimulatedTeleoperator = check_instance(
            f"{name}.teleoperator", teleoperator or SimulatedTeleoperator(), SimulatedTeleoperator
        )
        self.imitator: Imitator = check_instance(
            f"{name}.imitator", imitator or Imitator(), Imitator
        )
        self._library_sets = None
        if library is not None:
            library = check_instance(f"{name}.library", library, ParameterLibrary)
            self._library_sets = library.to_array(self.env.space)
        self.confidence = check_number(f"{name}.confidence", confidence or 0.0, 0, 1)
        self.window = check_integer(f"{name}.window", window, 1, 1000)
        self._classifier_factory = check_factory(f"{name}.classifier", classifier)
        self._is_evidential = confidence is not None
        self._imitated_count = 0
        self._parameter_sets = np.empty((0, len(self.env.space)))
        self._scans = np.empty((0, self.env.encoder.sectors), np.float32)
        self._labels = np.empty(0, np.int64)
        self._create_classifier()

    @abc.abstractmethod
    def _record_demonstration(
        self, simulator: Simulator, index: int, rng: np.random.Generator
    ) -> Demonstration | None:
        """Record demonstration ``index`` with the simulated teleoperator."""

    @abc.abstractmethod
    def _segment_demonstration(self, demonstration: Demonstration) -> list[BoolArray]:
        """Return a row mask for each context in ``demonstration``."""

    def advance(self, budget: int) -> None:
        """Imitate the next recording, or else take a gradient step on the classifier."""
        if self._imitated_count < self._demonstration_count:
            self._imitate_next_demonstration()
            return
        if not len(self._parameter_sets):
            raise InputError(
                "The simulated teleoperator found no reason to take over. Use harder worlds, "
                "or raise SimulatedTeleoperator.speed."
            )
        # Contexts are sampled uniformly, regardless of their duration.
        probabilities = 1 / np.bincount(self._labels)[self._labels] / len(self._parameter_sets)
        rows = self.rng.choice(
            len(probabilities), min(_BATCH_SIZE, budget - self.signals), p=probabilities
        )
        scans, labels = (
            torch.tensor(x[rows], device=self.device) for x in (self._scans, self._labels)
        )
        self.note(**self.classifier.learn(scans, labels, progress=self.signals / budget))
        self.signals += len(rows)

    def freeze(self) -> TrainedPolicy:
        """Return the policy. Its library is the default set, and then a set for each context."""
        env = self.env
        with translate_conversion_errors(self.classifier):
            layers = self.classifier.arrays()
        arrays = layers | {
            "sets": np.vstack(
                [get_default_values(self._simulator.robot, env.space), self._parameter_sets]
            ),
            # An untrained classifier always falls back on the default set.
            "confidence": np.array([self.confidence if self.signals else 1.0]),
            "window": np.array([self.window]),
            "features": np.array([env.features]),
        }
        states = sample_states(env.encoder, env.space, env.features)
        scans = torch.tensor(states[:, : env.encoder.sectors], device=self.device)
        with translate_conversion_errors(self.classifier), torch.no_grad():
            expected = to_numpy(self.classifier(scans))
            difference = abs(expected - ContextualNetwork(arrays).compute_logits(states)).max()
        if difference > 1e-3 * (1 + abs(expected).max()):
            cause = f"its copy's logits differ by up to {difference:.3g}"
            raise create_network_error(self.classifier, cause)
        return TrainedPolicy("contextual", arrays, env.space, env.encoder, env.period)

    def snapshot(self) -> Arrays:
        """Return the classifier and the contexts."""
        contexts: Arrays = {
            "sets": self._parameter_sets,
            "scans": self._scans,
            "labels": self._labels,
        }
        return super().snapshot() | contexts | {"imitated": np.array([self._imitated_count])}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Undo :meth:`snapshot`."""
        self._parameter_sets = arrays["sets"]
        self._scans = arrays["scans"]
        self._labels = arrays["labels"]
        self._imitated_count = int(arrays["imitated"][0])
        self._create_classifier()
        super().restore(arrays)

    def _imitate_next_demonstration(self) -> None:
        env_simulator = self._simulator
        index = self._imitated_count
        # Each recording has its own generator, so a resumed run finds the same contexts.
        rng = np.random.default_rng([self.seed, index, 1])
        if self.demonstrations:
            demonstration: Demonstration | None = self.demonstrations[index]
        else:
            simulator = Simulator(env_simulator.worlds, 1, env_simulator.robot, env_simulator.rules)
            demonstration = self._record_demonstration(simulator, index, rng)
        if demonstration is not None:
            self._fit_contexts(demonstration, rng)
        self._imitated_count += 1
        self._create_classifier()

    def _fit_contexts(self, demonstration: Demonstration, rng: np.random.Generator) -> None:
        scans = self._encode_scans(demonstration)
        for rows in self._segment_demonstration(demonstration):
            fit = self.imitator.fit(
                demonstration,
                self._simulator.robot,
                self.env.space,
                rows=rows,
                sets=self._library_sets,
                seed=int(rng.integers(2**31)),
                threads=self._simulator.threads,
            )
            self.note(imitation_loss=fit.loss, default_loss=fit.default_loss)
            self._add_context(fit.parameters, scans[rows])

    def _add_context(self, parameters: FloatArray, scans: FloatArray) -> None:
        """Store a context's scans. Contexts with equal ``parameters`` have the same label."""
        if not (self._parameter_sets == parameters).all(axis=1).any():
            self._parameter_sets = np.vstack([self._parameter_sets, parameters])
        label = (self._parameter_sets == parameters).all(axis=1).argmax()
        self._scans = np.vstack([self._scans, scans])
        self._labels = np.append(self._labels, np.full(len(scans), label))

    def _encode_scans(self, demonstration: Demonstration) -> FloatArray:
        """Return the scan features of the policy's states, one row per sample."""
        encoder = dataclasses.replace(self.env.encoder, parameters=False)
        ranges = demonstration.ranges
        empty_plans = np.zeros((len(ranges), 1, 2))
        readings = Readings(
            ranges, demonstration.angles, empty_plans, demonstration.odometry[:, 3:]
        )
        return encoder.encode(readings)[:, : encoder.sectors]

    def _create_classifier(self) -> None:
        self.classifier: ContextClassifier = self._classifier_factory(
            encoder=self.env.encoder,
            contexts=max(len(self._parameter_sets), 1),
            evidential=self._is_evidential,
            device=str(self.device),
        )
        self.networks["classifier"] = self.classifier
