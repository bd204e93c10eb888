"""Timeouts, signals and log output of a process that is connected to a robot."""

from __future__ import annotations

import contextlib
import logging
import signal
import threading
import time
from typing import Any, Callable, Iterator

from .client import RosError

PACKAGE_LOGGER = logging.getLogger(__name__.partition(".")[0])


def call_with_timeout(
    timeout_seconds: float, peer_name: str, function: Callable[..., Any], *arguments: Any
) -> Any:
    """Return ``function(*arguments)``, or raise :class:`RosError` if it fails or times out."""
    results: list[Any] = []

    def call_function() -> None:
        try:
            results.append(function(*arguments))
        except Exception as error:  # ROS clients raise socket, XML-RPC and their own errors.
            results.append(error)

    thread = threading.Thread(target=call_function, daemon=True)
    thread.start()
    thread.join(timeout_seconds)
    if not results:
        raise RosError(f"{peer_name} did not answer within {timeout_seconds:g} s.")
    if isinstance(results[0], Exception):
        raise RosError(f"{peer_name} does not answer ({str(results[0]).strip()}).")
    return results[0]


def wait_until(predicate: Callable[[], Any], timeout_seconds: float) -> Any:
    """Return ``predicate()`` once it is true, or after the timeout in wall time."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return result


def retry_until_deadline(function: Callable[[], Any], deadline: float) -> Any:
    """Return ``function()``, retrying on :class:`RosError` until a ``time.monotonic`` deadline."""
    while True:
        try:
            return function()
        except RosError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@contextlib.contextmanager
def handle_stop_signals(handler: Any = signal.default_int_handler) -> Iterator[None]:
    """Handle SIGINT, SIGTERM and SIGHUP alike; by default, as ``KeyboardInterrupt``."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup it stays ignored.
        numbers.append(signal.SIGHUP)
    previous_handlers = {x: signal.signal(x, handler) for x in numbers if is_main_thread}
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)


class _LevelPrefixFormatter(logging.Formatter):
    """Formats the plain message, prefixed with its level from WARNING up."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.title()}: " if record.levelno >= logging.WARNING else ""
        return prefix + super().format(record)


@contextlib.contextmanager
def log_to_stderr() -> Iterator[None]:
    """Print this package's log messages from level INFO up. For commands, not for library code."""
    handler = logging.StreamHandler()
    handler.setFormatter(_LevelPrefixFormatter())
    previous_level = PACKAGE_LOGGER.level
    PACKAGE_LOGGER.addHandler(handler)
    PACKAGE_LOGGER.setLevel(logging.INFO)
    try:
        yield
    finally:
        PACKAGE_LOGGER.setLevel(previous_level)
        PACKAGE_LOGGER.removeHandler(handler)
