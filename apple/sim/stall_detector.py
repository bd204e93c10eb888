"""Detects robots that make no progress, so that their episodes can be ended early."""

import numpy as np

from apple.robots.scaling import compute_time_scale
from apple.runtime.checks import BoolArray, FloatArray
from apple.sim.simulator import Simulator


class StallDetector:
    """Tracks the time since each robot of a simulator last made progress.

    Args:
        simulator: The robots.
        timeout_seconds: The time without progress after which a Jackal has stalled. A slower robot
            gets proportionally more.
    """

    def __init__(self, simulator: Simulator, timeout_seconds: float) -> None:
        self._simulator = simulator
        self._timeout_seconds = timeout_seconds * compute_time_scale(simulator.robot)
        self._progress_positions = np.zeros((simulator.count, 2))
        self._progress_cycles = np.zeros(simulator.count, int)

    def update(
        self, min_distance: float | FloatArray, has_progressed: bool | BoolArray
    ) -> BoolArray:
        """Record progress, and return which robots have stalled.

        A robot progresses if ``has_progressed``, which a new episode needs, or once it is over
        ``min_distance`` metres from where it last did.
        """
        positions = self._simulator.ground_truth[:, :2]
        cycle_counts = self._simulator.cycle_counts
        distances = np.linalg.norm(positions - self._progress_positions, axis=1)
        has_progressed = has_progressed | (distances > min_distance)
        self._progress_positions[has_progressed] = positions[has_progressed]
        self._progress_cycles[has_progressed] = cycle_counts[has_progressed]
        idle_seconds = (cycle_counts - self._progress_cycles) * self._simulator.period
        return idle_seconds >= self._timeout_seconds - 1e-9
