import numpy as np

from apple.records import Outcome
from apple.sim.episode_queue import EpisodeQueue


def test_tasks_are_assigned_once_in_order_to_idle_robots():
    queue = EpisodeQueue("abc", robot_count=2)
    assert queue.assign_tasks() == [(0, "a"), (1, "b")]
    assert queue.assign_tasks() == []
    assert queue.pop_finished_tasks(np.array([Outcome.COLLIDED, Outcome.RUNNING])) == [(0, "a")]
    assert queue.running_count == 1
    assert queue.assign_tasks() == [(0, "c")]
    assert not queue.is_finished
    outcomes = np.array([Outcome.SUCCEEDED, Outcome.TIMEOUT])
    assert queue.pop_finished_tasks(outcomes) == [(1, "b"), (0, "c")]
    assert queue.is_finished
    assert queue.assign_tasks() == queue.pop_finished_tasks(outcomes) == []
