"""Inference for trained networks in NumPy, identical on a workstation and on a robot.

Exported policies run this file on Python 3.8 with NumPy alone. Sums are in float64 and results are
rounded, so that the output does not depend on the batch size.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .checks import FloatArray, check_array


class Network:
    """Layers ``weight0``, ``bias0``, ... with ReLUs between, and an output transform."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = dict(arrays)
        self._float_arrays = {name: np.asarray(array, np.float64) for name, array in arrays.items()}
        layer_count = sum(name.startswith("weight") for name in arrays)
        self._layers = [
            (self._float_arrays[f"weight{index}"], self._float_arrays[f"bias{index}"])
            for index in range(layer_count)
        ]
        self._feature_count = len(self._layers[0][0]) if self._layers else None

    @property
    def feature_count(self) -> int | None:
        """The length of a state, or ``None`` if states are not read."""
        return self._feature_count

    def __call__(self, states: FloatArray) -> FloatArray:
        """Return the parameters for each state, in the planner's units, integers unrounded."""
        return self._select_parameters(check_array("States", states, (None, self._feature_count)))

    def reset(self, robot_index: int) -> None:
        """Clear the memory of the robot in row ``robot_index``."""

    def _select_parameters(self, states: FloatArray) -> FloatArray:
        raise NotImplementedError

    def _compute_outputs(self, activations: FloatArray) -> FloatArray:
        for index, (weight, bias) in enumerate(self._layers):
            activations = (np.maximum(activations, 0) if index else activations) @ weight
            activations = (activations[:, None] if bias.ndim == 2 else activations) + bias
        return activations


class SquashedNetwork(Network):
    """Continuous parameters: tanh of the outputs spans ``low`` to ``high``."""

    def _select_parameters(self, states: FloatArray) -> FloatArray:
        low = self._float_arrays["low"]
        high = self._float_arrays["high"]
        return np.round(low + (np.tanh(self._compute_outputs(states)) + 1) / 2 * (high - low), 7)


class BestRatedNetwork(Network):
    """The row of ``sets`` with the best expected rating.

    ``bias0`` has a row per set. One output is the rating itself; several are its levels' logits.
    """

    def _select_parameters(self, states: FloatArray) -> FloatArray:
        outputs = self._compute_outputs(states)
        if outputs.shape[-1] > 1:
            exponentials = np.exp(outputs - outputs.max(axis=-1, keepdims=True))
            outputs = (
                exponentials
                / exponentials.sum(axis=-1, keepdims=True)
                * np.arange(outputs.shape[-1])
            )
        return self._float_arrays["sets"][outputs.sum(axis=-1).argmax(axis=1)]


class ContextualNetwork(Network):
    """The row of ``sets`` for the mode of a robot's recently classified contexts.

    Layer 0 is a convolution over the ranges that ``windows`` lists. Output ``i`` is evidence for
    row ``i + 1``; below ``confidence`` the vote goes to row 0, the default set. The mode is taken
    over a robot's last ``window`` votes, and the most recent vote breaks ties.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(arrays)
        self._convolution = self._layers.pop(0)
        self._feature_count = int(arrays["features"][0])
        self._votes: dict[int, list[int]] = {}

    def reset(self, robot_index: int) -> None:
        """Clear the votes of the robot in row ``robot_index``."""
        self._votes.pop(robot_index, None)

    def compute_logits(self, states: FloatArray) -> FloatArray:
        """Return the classifier's outputs, shape ``(batch, contexts)``."""
        weight, bias = self._convolution
        feature_maps = np.maximum(states.take(self.arrays["windows"], axis=1) @ weight + bias, 0)
        return self._compute_outputs(feature_maps.reshape(len(states), len(self._layers[0][0])))

    def _select_parameters(self, states: FloatArray) -> FloatArray:
        sets = self._float_arrays["sets"]
        logits = self.compute_logits(states)
        confidence = 1 - 1 / (np.logaddexp(logits, 0) + 1).mean(axis=1)
        contexts = logits[:, : max(len(sets) - 1, 1)].argmax(axis=1) + 1
        votes = np.where(confidence >= self._float_arrays["confidence"][0], contexts, 0)
        window_size = int(self.arrays["window"][0])
        set_indices = []
        for robot_index, vote in enumerate(votes.tolist()):
            recent_votes = self._votes[robot_index] = [vote, *self._votes.get(robot_index, ())][
                :window_size
            ]
            set_indices.append(max(recent_votes, key=recent_votes.count))
        return sets[set_indices]


class FixedNetwork(Network):
    """A constant function that returns ``values``."""

    def _select_parameters(self, states: FloatArray) -> FloatArray:
        return np.tile(self._float_arrays["values"], (len(states), 1))


NETWORKS = {
    "squashed": SquashedNetwork,
    "best_rated": BestRatedNetwork,
    "contextual": ContextualNetwork,
    "fixed": FixedNetwork,
}
"""The networks by the ``kind`` stored in ``policy.json``."""
