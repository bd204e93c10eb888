"""Runs a simulator's kernel on several threads, in the foreground or the background."""

import os
import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any

import numba


def get_default_thread_count() -> int:
    """Return the number of cores that this process may use, or ``NUMBA_NUM_THREADS`` if set."""
    return numba.config.NUMBA_NUM_THREADS


class Scheduler:
    """A lazily started thread pool with thread-local storage. A copy starts without threads."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self.thread_local = threading.local()
        self._pool: futures.ThreadPoolExecutor | None = None
        self._pool_pid = 0
        self._pending: list[futures.Future[None]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Scheduler, (self.thread_count,)

    def run(self, task: Callable[[], None], thread_count: int) -> None:
        """Run ``task`` on the calling thread and on ``thread_count - 1`` others."""
        workers = self._submit(task, thread_count - 1)
        try:
            task()
        finally:
            self._join(workers)

    def start(self, task: Callable[[], None], thread_count: int) -> None:
        """Start ``task`` on ``thread_count`` background threads."""
        self._pending = self._submit(task, thread_count)

    def wait(self) -> None:
        """Wait for what :meth:`start` started, and raise its exception if it had one."""
        self._join(self._pending)

    def close(self) -> None:
        """Wait, and let the threads exit."""
        self.wait()
        self._pool = None

    def _submit(self, task: Callable[[], None], thread_count: int) -> list[futures.Future[None]]:
        if thread_count < 1:
            return []
        if self._pool is None or self._pool_pid != os.getpid():  # Threads do not survive a fork.
            self._pool = futures.ThreadPoolExecutor(self.thread_count)
            self._pool_pid = os.getpid()
        return [self._pool.submit(task) for _ in range(thread_count)]

    @staticmethod
    def _join(workers: list[futures.Future[None]]) -> None:
        while workers:
            # A worker stays listed until it ends, so that a wait after Ctrl-C still finds it.
            error = workers[-1].exception()
            workers.pop()
            if error is not None:
                raise error
