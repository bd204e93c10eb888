"""Discrete APPLE's policy."""

import numpy as np
import torch
from torch import Tensor

from apple.fields import check_instance
from apple.parameters import ParameterLibrary
from apple.policies.learning import FeedbackPolicy
from apple.predictors.feedback import FeedbackModel
from apple.predictors.networks import Arrays, export_linear_layers, to_numpy
from apple.runtime.checks import FloatArray, check_number


class LibraryPolicy(FeedbackPolicy):
    """Selects the library's set with the highest predicted rating; epsilon-greedy in training.

    Args:
        model: The feedback predictor.
        library: The sets to choose among.
        first_epsilon: The probability of a random set at the start of training.
        last_epsilon: That probability at the end of training. The schedule is linear.
    """

    def __init__(
        self,
        model: FeedbackModel,
        library: ParameterLibrary | None = None,
        first_epsilon: float = 0.3,
        last_epsilon: float = 0.02,
    ) -> None:
        super().__init__(model)
        self.library: ParameterLibrary = check_instance(
            "LibraryPolicy.library", library or ParameterLibrary(), ParameterLibrary
        )
        self.first_epsilon = check_number("LibraryPolicy.first_epsilon", first_epsilon, 0, 1)
        self.last_epsilon = check_number("LibraryPolicy.last_epsilon", last_epsilon, 0, 1)
        self._sets = self.library.to_array(self.space)
        self._normalized_sets = model.as_unit(self._sets, len(self._sets))

    @property
    def epsilon(self) -> float:
        """The current probability of a random set."""
        return self.first_epsilon + self.progress * (self.last_epsilon - self.first_epsilon)

    @torch.no_grad()
    def select(self, states: FloatArray, rng: np.random.Generator | None = None) -> FloatArray:
        """Return a set of the library for each state."""
        embeddings = self.model.state_layer(self.model.as_states(states))
        set_indices = to_numpy(
            self.model.expected(embeddings[:, None], self._normalized_sets).argmax(dim=1)
        )
        if rng is not None:
            is_exploring = rng.random(len(set_indices)) < self.epsilon
            set_indices = np.where(
                is_exploring, rng.integers(len(self._sets), size=len(set_indices)), set_indices
            )
        return self._sets[set_indices]

    def learn(self, states: Tensor, unit: Tensor, ratings: Tensor) -> dict[str, Tensor]:
        """Train the model. The policy has no weights of its own."""
        return {"model_loss": self.model.learn(self.model.state_layer(states), unit, ratings)}

    def _check_outputs(self, states: FloatArray, expected: FloatArray, actual: FloatArray) -> None:
        # Among sets with equal predictions, float32 and float64 may choose differently.
        ratings = [self.model.predict(states, parameters) for parameters in (expected, actual)]
        has_different_rating = ~np.isclose(ratings[0], ratings[1], rtol=1e-5, atol=1e-5)
        super()._check_outputs(
            states[has_different_rating],
            expected[has_different_rating],
            actual[has_different_rating],
        )

    def _export_network(self) -> tuple[str, Arrays]:
        model = self.model
        bias = to_numpy(model.state_layer.bias + model.parameter_layer(self._normalized_sets))
        return "best_rated", export_linear_layers([model.state_layer, *model.layers]) | {
            "bias0": bias,
            "sets": self._sets,
        }
