"""The assignment of a list of episodes to a fixed number of robots."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from apple.records import Outcome


class EpisodeQueue[Task]:
    """Assigns tasks to idle robots in FIFO order. A task is whatever identifies an episode."""

    def __init__(self, tasks: Iterable[Task], robot_count: int) -> None:
        self._pending_tasks = deque(tasks)
        self._robot_count = robot_count
        self._running_tasks: dict[int, Task] = {}

    @property
    def running_count(self) -> int:
        """The number of robots that have a task."""
        return len(self._running_tasks)

    @property
    def is_finished(self) -> bool:
        """Whether no task is pending or running."""
        return not self._pending_tasks and not self._running_tasks

    def assign_tasks(self) -> list[tuple[int, Task]]:
        """Assign pending tasks to idle robots, and return each new ``(robot_index, task)``.

        The caller resets these robots.
        """
        idle_indices = [i for i in range(self._robot_count) if i not in self._running_tasks]
        assignments = [
            (robot_index, self._pending_tasks.popleft())
            for robot_index in idle_indices[: len(self._pending_tasks)]
        ]
        self._running_tasks.update(assignments)
        return assignments

    def pop_finished_tasks(self, outcomes: np.ndarray) -> list[tuple[int, Task]]:
        """Remove and return each ``(robot_index, task)`` that has ended, in assignment order.

        Args:
            outcomes: Each robot's :class:`~apple.Outcome`, shape ``(robot_count,)``.
        """
        finished_indices = [i for i in self._running_tasks if outcomes[i] != Outcome.RUNNING]
        return [(i, self._running_tasks.pop(i)) for i in finished_indices]
