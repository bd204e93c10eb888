"""A trained policy in NumPy, and its serialization."""

import copy
import json
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from apple.files import read_json, translate_decode_errors, write_atomically, write_text
from apple.parameters import ParameterLibrary, ParameterSpace
from apple.policies.base import ParameterPolicy
from apple.policies.migration import read_policy_robot
from apple.policies.schema import (
    check_document,
    describe_interface,
    deserialize_encoder,
    deserialize_space,
)
from apple.policies.verification import (
    PROBE_COUNT,
    RoundTripError,
    check_encoder,
    check_outputs,
    sample_states,
)
from apple.robots.robot import Robot
from apple.robots.ros1.tuned_file import write_tuned
from apple.robots.serialization import serialize_robot
from apple.runtime.checks import FloatArray, InputError, check_choice, check_number
from apple.runtime.encoder import StateEncoder
from apple.runtime.networks import NETWORKS

FORMAT = 1
logger = logging.getLogger(__name__)


class TrainedPolicy(ParameterPolicy):
    """A greedy policy that needs no torch, with the encoder and period that it was trained with.

    Args:
        kind: The name of its network in :data:`apple.runtime.networks.NETWORKS`.
        arrays: That network's weights.
        space: The parameters that it sets.
        encoder: The encoder that computes its states.
        period: Seconds between decisions.
    """

    def __init__(
        self,
        kind: str,
        arrays: Mapping[str, np.ndarray],
        space: ParameterSpace,
        encoder: StateEncoder,
        period: float,
    ) -> None:
        self.kind = check_choice("kind of policy", kind, NETWORKS)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise InputError(
                "The policy's weights contain NaN or infinity. Lower the learning rate."
            )
        self.network = NETWORKS[kind](arrays)
        self.space = space
        self.encoder = encoder
        self.period = check_number("period", period, 0.01, 1000)
        self.unfinished: str | None = None
        """Why this is not the result of a finished run; ``None`` if it is."""

    @property
    def library(self) -> ParameterLibrary:
        """The sets that a discrete policy chooses among. APPLI's ``set 0`` is the default one."""
        if "sets" not in self.network.arrays:
            raise InputError(
                "This policy has no library of sets. Use one trained with APPLI or APPLD."
            )
        rows = enumerate(self.network.arrays["sets"])
        return ParameterLibrary({f"set {index}": self.space.to_dict(row) for index, row in rows})

    @property
    def fixed_values(self) -> dict[str, float] | None:
        """The one set that a policy of kind ``"fixed"`` always chooses; otherwise ``None``."""
        return self.space.to_dict(self.network.arrays["values"]) if self.kind == "fixed" else None

    def select(self, states: FloatArray, rng: np.random.Generator | None = None) -> FloatArray:
        """Return the greedy parameters for each state."""
        return self.space.snap(self.network(states))

    def reset(self, robot: int, seed: int = 0) -> None:
        """Clear the network's memory for the robot in row ``robot``."""
        self.network.reset(robot)

    def save(self, folder: str | Path) -> None:
        """Write ``policy.safetensors`` and ``policy.json``; for one set, ``parameters.yaml``.

        If the reloaded policy would compute a different function, raise and write nothing.
        """
        self.check_round_trip()
        robot = self.robot or Robot()
        matches_controller = self.controller in (None, robot.planner.controller_name)
        if (values := self.fixed_values) and matches_controller:
            write_tuned(Path(folder, "parameters.yaml"), values, robot, self.unfinished)
        self._write_files(Path(folder))

    def check_round_trip(self) -> None:
        """Save and reload a copy; raise unless its states and outputs equal this policy's."""
        with tempfile.TemporaryDirectory(prefix="apple-policy-") as directory:
            self._write_files(Path(directory))
            restored = TrainedPolicy._read_files(Path(directory))
        check_encoder(self.encoder, restored.encoder, len(self.space))
        feature_count = len(restored.encoder.bounds(len(self.space)))
        if self.network.feature_count not in (None, feature_count):
            raise RoundTripError(
                f"The network takes {self.network.feature_count} features, but its encoder "
                f"computes {feature_count}. Set policy.encoder to the one that it was trained with."
            )
        original = copy.copy(self)
        original.network = copy.deepcopy(self.network)  # Selecting changes a network's memory.
        for robot_index in range(PROBE_COUNT):
            original.reset(robot_index)
        states = sample_states(restored.encoder, self.space, feature_count)
        check_outputs(self, self.space, original.select(states), restored.select(states))

    def _write_files(self, directory: Path) -> None:
        arrays = {name: np.ascontiguousarray(array) for name, array in self.network.arrays.items()}
        with write_atomically(directory / "policy.safetensors") as temporary_path:
            temporary_path.write_bytes(safetensors.numpy.save(arrays))
        document = {
            "format": FORMAT,
            "kind": self.kind,
            **describe_interface(self.space, self.encoder, self.period),
            "pace": self.space.pace,
            "paper_sets": list(self.space.paper_sets.items()),
            "robot": serialize_robot(self.robot or Robot()),
            "controller": self.controller,
            "unfinished": self.unfinished,
        }
        write_text(directory / "policy.json", json.dumps(document, indent=2) + "\n")

    @classmethod
    def load(cls, folder: str | Path) -> TrainedPolicy:
        """Load the policy of a run, or one written by :meth:`save`."""
        directory = Path(folder).expanduser()
        if not (directory / "policy.json").is_file():
            raise InputError(
                f"{directory} contains no policy.json. Pass a run directory from `apple train`; "
                "if that run was interrupted, complete it with --resume."
            )
        policy = cls._read_files(directory)
        with translate_decode_errors(f"The policy in {directory}"):
            feature_count = len(policy.encoder.bounds(len(policy.space)))
            policy.space.check(policy.select(np.zeros((1, feature_count))), 1)
            policy.reset(0)
        if policy.unfinished:
            logger.warning("The policy in %s is unfinished. %s", directory, policy.unfinished)
        return policy

    @classmethod
    def _read_files(cls, directory: Path) -> TrainedPolicy:
        document = read_json(directory / "policy.json", FORMAT)
        with translate_decode_errors(f"The policy in {directory}"):
            check_document(document)
            space = deserialize_space(document)
            encoder = deserialize_encoder(document)
            arrays = safetensors.numpy.load((directory / "policy.safetensors").read_bytes())
            policy = cls(document["kind"], arrays, space, encoder, document["period"])
            policy.robot = read_policy_robot(directory, document)
            policy.controller = document.get("controller")
            policy.unfinished = document.get("unfinished")
        return policy


class LearnedLibrary(ParameterLibrary):
    """The :attr:`~TrainedPolicy.library` of the policy in the directory ``run``, for gin."""

    def __init__(self, run: str | Path) -> None:
        if not isinstance(run, str | Path):
            raise InputError(f"LearnedLibrary.run must be a quoted directory path, not {run!r}.")
        super().__init__(TrainedPolicy.load(run).library.sets)
