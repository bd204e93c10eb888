"""The evaluation of policies in simulation, under the BARN protocol."""

import itertools
import reprlib
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from apple.envs.fleet import SimulatedFleet
from apple.evaluation.results import Results
from apple.fields import check_instance
from apple.policies.base import ParameterPolicy
from apple.policies.controls import FixedPolicy
from apple.progress import show_progress_bar
from apple.records import Episode, Outcome
from apple.robots.robot import Robot, Rules
from apple.robots.scaling import fit_rules, has_preset_controller
from apple.robots.summary import RobotWarning, find_robot_mismatches
from apple.runtime.checks import InputError, check_integer
from apple.sim.episode_queue import EpisodeQueue
from apple.sim.scheduler import get_default_thread_count
from apple.worlds.world import World

_ROBOTS_PER_THREAD = 32
_FIXED_POLICY_CYCLE_COUNT = 400
"""Control cycles per simulator call for a fixed policy, which needs no observations."""


def evaluate(
    policies: Mapping[str, ParameterPolicy],
    worlds: Sequence[World],
    runs: int = 20,
    *,
    robot: Robot | None = None,
    rules: Rules | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Results:
    """Run ``runs`` episodes of each policy in each world.

    A world, run and seed give every policy the same start, and the same result whatever else is
    evaluated with it.

    Args:
        policies: The policies by name.
        worlds: A list of worlds with unique names.
        runs: Episodes per policy and world.
        robot: The simulated robot. By default it is the Jackal or, if a policy was trained with a
            :class:`BatchController`, that policy's robot.
        rules: The start and termination conditions of an episode.
        seed: Seeds the start poses and the noise.
        threads: The number of threads; by default, one per core.
        progress: Whether to show a progress bar.
    """
    runs = check_integer("runs", runs, 1, 100_000)
    seed = check_integer("seed", seed, 0, 2**32)
    threads = (
        get_default_thread_count() if threads is None else check_integer("threads", threads, 1)
    )
    check_policies_and_worlds(policies, worlds)
    robot = resolve_robot(robot, policies)
    rules = rules or fit_rules(robot)
    tasks = list(itertools.product(range(len(worlds)), range(runs)))
    robot_count = min(_ROBOTS_PER_THREAD * threads, len(tasks))
    # Create every fleet first, so that an incompatible policy fails before any episode runs.
    fleets = {
        name: create_fleet(policy, worlds, robot_count, robot, rules, threads)
        for name, policy in policies.items()
    }
    for message in collect_robot_warnings(policies, robot):
        warnings.warn(message, RobotWarning, stacklevel=2)
    episodes: list[Episode] = []
    simulated_seconds = 0.0
    with show_progress_bar("Evaluating", len(tasks) * len(policies), progress) as update_progress:
        for name, policy in policies.items():
            fleet = fleets.pop(name)
            episodes_by_task = {}
            for task, robot_index, score in run_episodes(policy, fleet, tasks, seed):
                world_index, run_index = task
                metrics = fleet.simulator.get_episode_metrics(robot_index)
                simulated_seconds += metrics.duration
                episodes_by_task[task] = Episode(
                    policy=name,
                    world=worlds[world_index].name,
                    run=run_index,
                    outcome=Outcome(fleet.simulator.outcomes[robot_index]).name.lower(),
                    time=round(float(fleet.simulator.episode_times[robot_index]), 3),
                    score=round(score, 6),
                    clearance=round(metrics.mean_clearance, 4),
                    roughness=round(metrics.roughness, 4),
                )
                update_progress(len(episodes) + len(episodes_by_task))
            episodes += [episodes_by_task[task] for task in tasks]
    return Results(tuple(episodes), rules.limit_in(worlds), simulated_seconds)


def check_policies_and_worlds(
    policies: Mapping[str, ParameterPolicy], worlds: Sequence[World]
) -> None:
    """Raise unless ``policies`` is a non-empty mapping and ``worlds`` a list with unique names."""
    if not isinstance(policies, Mapping) or not policies:
        raise InputError("policies must map names to policies, as in {'default': FixedPolicy()}.")
    if isinstance(worlds, str) or not isinstance(worlds, Sequence) or not worlds:
        raise InputError(
            "worlds must be a list of at least one World, as load_worlds() returns, not "
            f"{reprlib.repr(worlds)}. For a single world, pass [world]."
        )
    name_counts = Counter(check_instance("Each world", world, World).name for world in worlds)
    name, count = name_counts.most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} worlds have the same name, {name!r}. Give each a unique name.")


def resolve_robot(robot: Robot | None, policies: Mapping[str, ParameterPolicy]) -> Robot:
    """Return ``robot``; by default, a policy's robot with another controller, or the Jackal."""
    if robot is not None:
        return check_instance("robot", robot, Robot)
    robots = (policy.robot for policy in policies.values() if policy.robot is not None)
    return next((x for x in robots if not has_preset_controller(x)), Robot())


def collect_robot_warnings(policies: Mapping[str, ParameterPolicy], robot: Robot) -> list[str]:
    """Return a warning for each policy that is for another robot, or exceeds ``robot``'s limits."""
    return [
        message
        for name, policy in policies.items()
        for message in find_robot_mismatches(name, policy.space, policy.robot, robot)
    ]


def create_fleet(
    policy: ParameterPolicy,
    worlds: Sequence[World],
    robot_count: int,
    robot: Robot,
    rules: Rules | None,
    threads: int | None = None,
) -> SimulatedFleet:
    """Return a simulated fleet for ``policy``, or raise if it is incompatible with ``robot``."""
    check_instance("Each policy", policy, ParameterPolicy)
    controller_name = robot.planner.controller_name
    if policy.controller not in (None, controller_name):
        raise InputError(
            f"The policy is for the controller {policy.controller}, and evaluation simulates "
            f"{controller_name}. Give the robot that it was trained on, as in robot=policy.robot; "
            "or, for a Fleet of your own, step its environment."
        )
    fleet = SimulatedFleet(worlds, robot_count, policy.space, robot, rules, threads)
    if not isinstance(policy, FixedPolicy):
        fleet.simulator.cycles(policy.period)  # Validates the period.
    return fleet


def run_episodes(
    policy: ParameterPolicy,
    fleet: SimulatedFleet,
    tasks: Sequence[tuple[int, int]],
    seed: int,
    cycle_callback: Callable[[], None] | None = None,
) -> Iterator[tuple[tuple[int, int], int, float]]:
    """Run an episode per ``(world_index, run_index)`` in ``tasks``.

    Yields ``(task, robot_index, score)`` as each ends, before that robot is reset.
    ``cycle_callback`` is called after every control cycle.
    """
    simulator = fleet.simulator
    is_fixed = isinstance(policy, FixedPolicy)
    cycle_count = _FIXED_POLICY_CYCLE_COUNT if is_fixed else simulator.cycles(policy.period)
    queue = EpisodeQueue(tasks, simulator.count)
    with threadpool_limits(1, "blas"):  # Idle BLAS threads spin, on cores that the simulator needs.
        while not queue.is_finished:
            for robot_index, (world_index, run_index) in queue.assign_tasks():
                world_hash = zlib.crc32(simulator.worlds[world_index].name.encode())
                episode_seed = [seed, world_hash, run_index]
                simulator.reset(robot_index, world_index, episode_seed)
                policy.reset(robot_index, zlib.crc32(repr(episode_seed).encode()))
            simulator.advance(0)
            states = (
                np.empty((simulator.count, 0)) if is_fixed else fleet.observe(policy.encoder)[0]
            )
            fleet.planner.set_parameters(policy.select(states))
            if cycle_callback is None:
                simulator.advance(simulator.period * cycle_count)
            else:
                for _ in range(cycle_count):
                    simulator.advance(simulator.period)
                    cycle_callback()
            status = fleet.status()
            for robot_index, task in queue.pop_finished_tasks(status.outcome):
                yield task, robot_index, float(status.score[robot_index])
