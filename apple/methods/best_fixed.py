"""The best fixed parameter set: the baseline that an adaptive policy must exceed."""

import math
from collections.abc import Mapping

import cmaes
import numpy as np

from apple.envs.fleet import SimulatedFleet
from apple.envs.vector import JackalVectorEnv
from apple.methods.learner import Learner
from apple.policies.trained import TrainedPolicy
from apple.predictors.networks import Arrays
from apple.records import Outcome
from apple.runtime.checks import FloatArray, InputError, check_integer, check_number
from apple.sim.episode_queue import EpisodeQueue
from apple.sim.stall_detector import StallDetector

_SEARCH_BOUND = 1.2
"""In unit values. Candidates are clipped to 1, so the search can converge on a parameter's bound.
"""
_MIN_PROGRESS_METERS = 0.1
"""The decrease in goal distance that counts as progress."""
_MIN_DISPLACEMENT_METERS = 0.75
"""On a map, the displacement in any direction that counts as progress."""


class BestFixedLearner(Learner):
    """Searches with CMA-ES for the parameter set with the highest mean BARN score.

    All candidates of a generation run the same worlds and seeds, which reduces the variance of
    their differences. The result is the mean of the search distribution, since the best candidate's
    score is biased by noise. A signal is one decision period of one robot.

    Args:
        env: A simulated environment.
        population: The number of candidates per generation.
        worlds: The number of worlds sampled per generation.
        patience: Seconds without progress towards the goal after which an episode fails, so that
            stalled robots do not consume the budget. It is scaled up for a slow robot.
        spread: The initial standard deviation in unit values, around the centre of the space.
        seed: Seeds the candidates and the episodes.
        device: Unused, as there is no network.
    """

    _history: FloatArray

    def __init__(
        self,
        env: JackalVectorEnv,
        population: int = 16,
        worlds: int = 8,
        patience: float = 8.0,
        spread: float = 0.5,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(env, seed, device)
        if not isinstance(self.env.fleet, SimulatedFleet):
            raise InputError("best_fixed repeats episodes exactly, so it needs simulated robots.")
        self._simulator = self.env.fleet.simulator
        self.population = check_integer("BestFixedLearner.population", population, 4, 10_000)
        self.worlds = check_integer("BestFixedLearner.worlds", worlds, 1, 10_000)
        self.patience = check_number("BestFixedLearner.patience", patience, 0.1)
        self.spread = check_number("BestFixedLearner.spread", spread, 1e-3, 2)
        self._rebuild_search(np.empty((0, self.population, len(self.env.space) + 1)))

    def start(self) -> None:
        """Start a generation, and discard an interrupted one."""
        super().start()
        self._start_generation()

    def advance(self, budget: int) -> None:
        """Drive for one period, and update the search if the generation has finished."""
        env = self.env
        for robot_index, (candidate, trial) in self._queue.assign_tasks():
            self._simulator.reset(robot_index, *self._trials[trial])
            self._min_goal_distances[robot_index] = np.inf
            self._robot_parameters[robot_index] = env.space.from_unit(
                self._candidates[[candidate]]
            )[0]
        self._simulator.advance(0)
        env.fleet.planner.set_parameters(self._robot_parameters)
        self._simulator.advance(env.period)
        self.signals = min(self.signals + self._queue.running_count, budget)
        self._stop_stalled_robots()
        status = env.fleet.status()
        for robot_index, task in self._queue.pop_finished_tasks(status.outcome):
            self._scores[task] = status.score[robot_index]
            self.note(outcome=status.outcome[robot_index], score=status.score[robot_index])
        if self._queue.is_finished:
            self._update_search(np.column_stack([self._candidates, self._scores.mean(axis=1)]))
            self.note(generation=len(self._history), spread=self._candidates.std(axis=0).mean())
            self._start_generation()

    def freeze(self) -> TrainedPolicy:
        """Return the mean of the search distribution, as a policy of kind ``"fixed"``."""
        env = self.env
        mean_values = env.space.from_unit(self._search.mean[None])[0]
        has_small_range = env.space.high < 0.1
        values = env.space.snap(
            np.where(has_small_range, mean_values.round(6), mean_values.round(3))
        )
        policy = TrainedPolicy("fixed", {"values": values}, env.space, env.encoder, env.period)
        policy.unfinished = self.get_untrained_reason()
        return policy

    def get_untrained_reason(self) -> str | None:
        """Return how many signals a generation needs, until the first one has finished."""
        if len(self._history):
            return None
        episode_count = self.population * self.worlds
        time_limit = self._simulator.rules.limit_in(self._simulator.worlds)
        max_signals = episode_count * (math.ceil(time_limit / self.env.period) + 1)
        return (
            f"No generation finished in {self.signals:,} signals, so nothing is tuned. A "
            f"generation of {episode_count} episodes needs up to {max_signals:,} signals: "
            f"resume with --signals {self.signals + max_signals} or more."
        )

    def snapshot(self) -> Arrays:
        """Return every generation's candidates and scores, which determine the search state."""
        return {"history": self._history}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Undo :meth:`snapshot`."""
        self._rebuild_search(arrays["history"])

    def _stop_stalled_robots(self) -> None:
        simulator = self._simulator
        status = self.env.fleet.status()
        is_closer = status.remaining < self._min_goal_distances - _MIN_PROGRESS_METERS
        self._min_goal_distances[is_closer] = status.remaining[is_closer]
        # On a map, the route may lead away from the goal, so any displacement is progress.
        has_map = [simulator.worlds[index].map is not None for index in simulator.world_indices]
        min_displacements = np.where(has_map, _MIN_DISPLACEMENT_METERS, np.inf)
        is_stalled = self._stall_detector.update(min_displacements, is_closer)
        for robot_index in np.flatnonzero(is_stalled & (status.outcome == Outcome.RUNNING)):
            simulator.stop(int(robot_index))

    def _start_generation(self) -> None:
        rng = self.rng
        world_count = len(self._simulator.worlds)
        self._search.reseed_rng(int(rng.integers(2**32)))
        self._candidates = np.array([self._search.ask() for _ in range(self.population)])
        worlds = np.resize(rng.permutation(world_count), self.worlds)
        self._trials = [(int(world), int(rng.integers(2**63))) for world in worlds]
        self._scores = np.zeros((self.population, self.worlds))
        tasks = list(np.ndindex(self._scores.shape))
        self._queue = EpisodeQueue(reversed(tasks), self.env.num_envs)
        self._robot_parameters = np.tile(self.env.space.low, (self.env.num_envs, 1))
        self._min_goal_distances = np.zeros(self.env.num_envs)
        self._stall_detector = StallDetector(self._simulator, self.patience)

    def _update_search(self, generation: FloatArray) -> None:
        """Update CMA-ES with one row per candidate: its unit values, then its score."""
        self._search.tell([(row[:-1], -row[-1]) for row in generation])
        self._history = np.concatenate([self._history, generation[None]])

    def _rebuild_search(self, history: FloatArray) -> None:
        parameter_count = len(self.env.space)
        bounds = np.tile([-_SEARCH_BOUND, _SEARCH_BOUND], (parameter_count, 1))
        self._search = cmaes.CMA(
            np.zeros(parameter_count), self.spread, bounds, population_size=self.population
        )
        self._history = history[:0]
        for generation in history:
            self._update_search(generation)
