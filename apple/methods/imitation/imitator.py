"""Fits the parameters under which the planner's commands best match a demonstration."""

from typing import NamedTuple

import attrs
import cmaes
import numpy as np

from apple.fields import define_flag, define_integer, define_number
from apple.methods.imitation.demonstrations import Demonstration
from apple.parameters import ParameterSpace
from apple.robots.robot import Robot
from apple.robots.scaling import compute_speed_scale, get_default_values
from apple.runtime.checks import BoolArray, FloatArray
from apple.sim.playback import Playback

LEAD_IN_SECONDS = 2.0
"""The duration before a segment whose scans initialize the costmaps."""


class FitResult(NamedTuple):
    """A parameter set and its imitation loss."""

    parameters: FloatArray
    loss: float
    default_loss: float
    """The loss of the robot's own parameters, for comparison."""


@attrs.frozen(kw_only=True)
class Imitator:
    """Replays a recording through the planner, and searches by CMA-ES for the closest commands.

    The loss is the mean over rows of ``(v - v_person)² + turn_weight * (w - w_person)²``.
    """

    population: int = define_integer(12, 4, 1000)
    generations: int = define_integer(20, 1)
    sigma: float = define_number(0.5, 0.001, 2.0)
    """The initial standard deviation around the robot's own set, in unit values."""
    turn_weight: float = define_number(0.25)
    own_speed: bool = define_flag(True)
    """Whether the planner's velocity input is its own last command, not the person's.

    The planner samples only velocities near that input. At a velocity that it would never reach, it
    finds no valid trajectory under any parameters.
    """
    interval: float = define_number(0.2)
    """Seconds between the rows that are replayed; those in between are skipped."""

    def fit(
        self,
        demonstration: Demonstration,
        robot: Robot,
        space: ParameterSpace,
        *,
        rows: BoolArray | None = None,
        sets: FloatArray | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> FitResult:
        """Return the parameter set with the lowest imitation loss.

        Args:
            demonstration: The recording to imitate.
            robot: The robot whose planner is replayed.
            space: The parameters to search.
            rows: A mask of the manually driven rows to imitate; by default, all.
            sets: Choose among these, shape ``(sets, parameters)``, instead of searching.
            seed: Seeds the search.
            threads: The number of threads; by default, one per core.
        """
        rows = demonstration.driven if rows is None else rows
        is_replayed = self._select_replayed_rows(demonstration.times, rows)
        initial_sets = np.vstack(
            [get_default_values(robot, space), *([] if sets is None else sets)]
        )
        route = (
            demonstration.goal if demonstration.plans is None else demonstration.plans[is_replayed]
        )
        playback = Playback(
            robot,
            space,
            self.population if sets is None else len(initial_sets),
            interval=float(
                np.ptp(demonstration.times[is_replayed]) / max(int(is_replayed.sum()) - 1, 1)
            ),
            odometry=demonstration.odometry[is_replayed],
            ranges=demonstration.ranges[is_replayed],
            angles=demonstration.angles,
            route=np.asarray(route),
            threads=threads,
        )

        def compute_losses(candidates: FloatArray) -> FloatArray:
            errors = (
                playback.compute_commands(candidates, self.own_speed)[:, rows[is_replayed]]
                - demonstration.commands[rows & is_replayed]
            )
            return (errors**2).mean(axis=1) @ [compute_speed_scale(robot) ** -2, self.turn_weight]

        if sets is not None:
            default_loss, *set_losses = compute_losses(initial_sets)
            return FitResult(sets[np.argmin(set_losses)], min(set_losses), default_loss)
        bounds = np.tile([-1.0, 1.0], (len(space), 1))
        initial_mean = space.to_unit(initial_sets)[0].clip(-1, 1)
        search = cmaes.CMA(
            initial_mean,
            self.sigma,
            bounds,
            seed=seed,
            population_size=self.population,
        )
        evaluated_sets: list[FloatArray] = []
        losses: list[float] = []
        for generation in range(self.generations):
            normalized_candidates = np.array([search.ask() for _ in range(self.population)])
            if not generation:  # Bounds the loss by that of the robot's own set.
                normalized_candidates[0] = initial_mean
            evaluated_sets.extend(space.from_unit(normalized_candidates))
            losses.extend(compute_losses(space.from_unit(normalized_candidates)))
            search.tell(list(zip(normalized_candidates, losses[-self.population :], strict=True)))
        return FitResult(evaluated_sets[np.argmin(losses)], min(losses), losses[0])

    def _select_replayed_rows(self, times: FloatArray, rows: BoolArray) -> BoolArray:
        """Return the rows to replay: one in each ``interval``, from the lead-in on."""
        start, end = times[rows][[0, -1]]
        interval_indices = np.floor((times - start) / max(self.interval, 1e-6) + 1e-6)
        return (
            (np.diff(interval_indices, prepend=-np.inf) > 0)
            & (times >= start - LEAD_IN_SECONDS)
            & (times <= end)
        )
