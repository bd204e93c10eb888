"""A process that restores the robot's parameters if the policy process is killed or suspended.

The policy process writes heartbeats to the watchdog's stdin. The watchdog writes one status byte to
its stdout before it changes a parameter, and another after it has finished.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import logging
import os
import select
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from .checks import InputError
from .client import ParameterClient, RosError
from .parameter_backup import read_backup, restore_backup
from .process import retry_until_deadline

_HEARTBEAT_SECONDS = 0.1
_HEARTBEAT_TIMEOUT_SECONDS = 1.0
_START_TIMEOUT_SECONDS = 60.0
_EXIT_RETRY_SECONDS = 5.0
_READY = b"R"
_RESTORING = b"B"
_RESTORED = b"E"
_SCRIPT = (
    "import json, sys; sys.path[:], *arguments = json.loads(sys.argv[1]); "
    f"from {__name__} import run_watchdog; run_watchdog(*arguments)"
)
logger = logging.getLogger(__name__)


class Watchdog:
    """The policy process's handle on the watchdog process of one session."""

    def __init__(self, client: ParameterClient, session_id: str) -> None:
        search_path = [str(Path(__file__).parents[2]), *map(str, sys.path)]
        client_class = type(client)
        arguments = [client_class.__module__, client_class.__name__]
        self._arguments = json.dumps(
            [search_path, *arguments, client.get_constructor_arguments(), session_id, os.getpid()]
        )
        self._closed = threading.Event()
        self._start_process()
        if not select.select([self._status_pipe], [], [], _START_TIMEOUT_SECONDS)[0]:
            self._process.kill()
        if self._status_pipe.read(1) != _READY:
            self._stop_process()
            raise InputError(f"The watchdog process did not start under {sys.executable}.")
        self._status = _READY
        self._lock = threading.Lock()
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def check_idle(self) -> None:
        """Raise :class:`RosError` if the watchdog may have written since the last call."""
        statuses = b""
        if select.select([self._status_pipe], [], [], 0)[0]:
            statuses = self._status_pipe.read(4096)
            if not statuses:
                self._restart_process()
            self._status = statuses[-1:]
        if _RESTORED in statuses or self._status == _RESTORING:
            raise RosError("This process was suspended, so the watchdog restored the parameters.")

    def close(self) -> None:
        """Stop the watchdog without letting it restore anything."""
        self._closed.set()
        with self._lock:
            self._stop_process()

    def _start_process(self) -> None:
        # In its own session, it receives no signal that is sent to this process group.
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SCRIPT, self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._heartbeat_pipe = self._process.stdin
        self._status_pipe = self._process.stdout
        os.set_blocking(self._heartbeat_pipe.fileno(), False)

    def _stop_process(self) -> None:
        self._process.kill()
        self._process.wait()
        self._heartbeat_pipe.close()
        self._status_pipe.close()

    def _restart_process(self) -> None:
        if not self._status:
            raise InputError("The watchdog process exited during its start. The policy stopped.")
        self._status = b""
        with self._lock:
            self._stop_process()
            self._start_process()
        raise RosError("The watchdog process exited, and was restarted.")

    def _send_heartbeats(self) -> None:
        while not self._closed.wait(_HEARTBEAT_SECONDS):
            with self._lock, contextlib.suppress(OSError, ValueError):  # check_idle restarts it.
                self._heartbeat_pipe.write(b".")


def restore_after_exit(client: ParameterClient, session_id: str) -> None:
    """Restore a finished session's originals and delete its backup, or raise :class:`RosError`."""
    for error in restore_backup(client, session_id, is_exit=True).values():
        raise error
    if (read_backup(client) or {}).get("session") == session_id:
        client.write_backup(None)


def run_watchdog(
    module_name: str, class_name: str, arguments: list[object], session_id: str, parent_id: int
) -> None:
    """Monitor the parent's heartbeats until it exits. This is the watchdog process's main."""
    # A service manager signals every process of the service. This one exits after its parent.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    client = getattr(importlib.import_module(module_name), class_name)(*arguments)
    _write_status(_READY)
    last_heartbeat_time = time.monotonic()
    is_restored = False
    # A forked child of the parent can keep the pipe open, so EOF alone does not detect the exit.
    while os.getppid() == parent_id:
        if select.select([0], [], [], _HEARTBEAT_SECONDS)[0]:
            if not os.read(0, 4096):
                break
            last_heartbeat_time = time.monotonic()
            is_restored = False
        elif not is_restored and (
            time.monotonic() - last_heartbeat_time > _HEARTBEAT_TIMEOUT_SECONDS
        ):
            _write_status(_RESTORING)
            with contextlib.suppress(RosError):
                is_restored = not restore_backup(client, session_id, is_exit=False)
            _write_status(_RESTORED)
    try:
        deadline = time.monotonic() + _EXIT_RETRY_SECONDS
        retry_until_deadline(lambda: restore_after_exit(client, session_id), deadline)
        logger.warning("The policy process was killed. The watchdog restored the parameters.")
    except InputError as error:
        logger.error("The watchdog could not restore the parameters: %s", error)


def _write_status(status: bytes) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, status)
