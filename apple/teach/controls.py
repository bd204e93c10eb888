"""Client presence, pause state and manual steering of a session."""

import math
import time
from collections.abc import Hashable
from typing import Literal

from apple.runtime.checks import InputError

Mode = Literal["teaching", "wheel", "paused", "away", "done"]
PRESENCE_TIMEOUT_SECONDS = 1.5
"""A client that sends no message for this duration counts as absent."""
STEERING_TIMEOUT_SECONDS = 0.3
"""A steering command that is not repeated within this duration is replaced by zero."""


class Controls:
    """The state that the clients of a session control. Instances are thread-safe.

    Presence and steering timeouts are evaluated on each read, so the robot stops even if the
    thread that receives client messages hangs. A *client* is any hashable object that identifies
    one page or gamepad.
    """

    def __init__(self) -> None:
        self.paused = True
        self.done = False
        self.driver: Hashable | None = None
        """The client that has manual control, if any."""
        self.last_seen_time = 0.0
        """The Unix time of the latest message from any client."""
        self._heartbeat_times: dict[Hashable, float] = {}
        self._steering = (0.0, 0.0, -math.inf)

    @property
    def mode(self) -> Mode:
        """The current operating mode; ``wheel`` is manual control."""
        if self.done:
            return "done"
        if self.paused:
            return "paused"
        if self.driver is not None:
            return "wheel"
        latest_heartbeat_time = max(self._heartbeat_times.copy().values(), default=-math.inf)
        return (
            "teaching"
            if time.monotonic() - latest_heartbeat_time < PRESENCE_TIMEOUT_SECONDS
            else "away"
        )

    @property
    def steering(self) -> tuple[float, float]:
        """Throttle and turn, each from -1 to 1; forward and left are positive."""
        throttle, turn, command_time = self._steering
        return (
            (throttle, turn)
            if time.monotonic() - command_time < STEERING_TIMEOUT_SECONDS
            else (0.0, 0.0)
        )

    def mark_present(self, client: Hashable) -> None:
        """Record a heartbeat from ``client``."""
        self._heartbeat_times[client] = time.monotonic()
        self.last_seen_time = time.time()

    def mark_absent(self, client: Hashable) -> None:
        """Record that ``client`` is absent. If it had manual control, the session pauses."""
        if client == self.driver:
            self.set_paused(True)
        self._heartbeat_times.pop(client, None)

    def set_paused(self, paused: bool) -> None:
        """Pause or resume. Pausing also ends manual control."""
        self.paused = paused
        if paused:
            self.driver = None

    def set_manual_control(self, client: Hashable, is_enabled: bool) -> None:
        """Give ``client`` manual control, or release it."""
        if self.driver not in (None, client):
            raise InputError("Someone else has the wheel. Pause to stop them.")
        self._steering = (0.0, 0.0, -math.inf)
        self.driver = client if is_enabled else None
        if is_enabled:
            self.paused = False

    def set_steering(self, client: Hashable, throttle: float, turn: float) -> None:
        """Store a steering command if ``client`` has manual control."""
        if client == self.driver:
            self._steering = (throttle, turn, time.monotonic())
