"""Credit assignment: distributes a delayed rating over the preceding decisions."""

import attrs
import numpy as np
from scipy.special import ndtr

from apple.fields import define_number
from apple.runtime.checks import FloatArray

_TRUNCATION_PROBABILITY = 0.97
"""The cumulative probability at which the delay distribution is truncated."""


@attrs.frozen
class Credit:
    """A lognormal reaction time. The defaults are fitted to the public CHARM data."""

    median: float = define_number(1.0, 0.0, 30.0)
    """The median reaction time in seconds."""
    sigma: float = define_number(0.62, 0.01, 2.0)
    """The standard deviation of the reaction time's logarithm."""

    def weights(self, period: float) -> FloatArray:
        """Return the probability of a delay of 0, 1, 2, ... periods of ``period`` seconds."""
        if self.median == 0:
            return np.ones(1)
        # The rated instant is uniformly distributed within its period: average over 20 offsets.
        max_delays = (np.arange(1, 1001)[:, None] - (np.arange(20) + 0.5) / 20) * period
        cdf = ndtr(np.log(max_delays / self.median) / self.sigma).mean(axis=1)
        weights = np.diff(cdf[: np.searchsorted(cdf, _TRUNCATION_PROBABILITY) + 1], prepend=0)
        return weights / weights.sum()
