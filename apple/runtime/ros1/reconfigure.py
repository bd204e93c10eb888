"""A client for one dynamic_reconfigure server.

The stock client can block indefinitely, and rounds doubles to float32, which turns an inflation
radius of 0.30 m into seven cells rather than six. This one calls the server's service directly.
"""

from __future__ import annotations

import collections
from typing import Any, Mapping, NamedTuple

from ..client import RosError
from ..process import call_with_timeout, wait_until
from . import system as ros

_MAX_QUEUE_LENGTH = 100


class _Request(NamedTuple):
    replaced_values: Mapping[str, float]
    """The values that this client believed it was replacing."""
    reply: Mapping[str, float]


class ReconfigureClient:
    """The numeric parameters of the server at ``name``. Not thread-safe."""

    def __init__(self, name: str, timeout_seconds: float) -> None:
        self.name = name
        self._timeout_seconds = timeout_seconds
        self.bounds: dict[str, tuple[float, float]] | None = None
        """Ints for an integer parameter. Set by :meth:`subscribe`."""
        self._values: dict[str, float] = {}
        self._latest_update: dict[str, float] = {}
        self._updates: collections.deque[dict[str, float]] = collections.deque()
        self._requests: collections.deque[_Request] = collections.deque(maxlen=_MAX_QUEUE_LENGTH)
        """The requests whose update has not been received."""
        self._overwritten_values: dict[str, float] = {}
        self._subscribers: list[Any] = []
        self._service = ros.ServiceProxy(f"{name}/set_parameters", ros.Reconfigure, persistent=True)

    def subscribe(self) -> None:
        """Subscribe to the server's description and updates. This needs a ROS node."""
        self._subscribers = [
            ros.Subscriber(f"{self.name}/parameter_{topic}", *arguments, tcp_nodelay=True)
            for topic, arguments in (
                ("descriptions", (ros.ConfigDescription, self._handle_description)),
                ("updates", (ros.Config, self._handle_update)),
            )
        ]

    def wait_for_bounds(self) -> dict[str, tuple[float, float]]:
        """Return ``bounds`` once the server has published its description and its values."""
        wait_until(lambda: self.bounds is not None and self._updates, self._timeout_seconds)
        if self.bounds is None or not self._updates:
            raise RosError(f"{self.name} did not describe its parameters. Is move_base running?")
        return self.bounds

    def check_connection(self) -> None:
        """Raise if the server has closed its topics."""
        if not all(subscriber.get_num_connections() for subscriber in self._subscribers):
            raise RosError(f"{self.name} has disconnected.")

    def get_values(self) -> dict[str, float]:
        """Return the server's values, from the cache if its updates confirm that."""
        self._process_updates()
        # An update may be older than the last reply, so a difference only triggers a request.
        if not self._values or repr(self._latest_update) != repr(self._values):
            self.set_values({})
        return dict(self._values)

    def set_values(self, changes: Mapping[str, float]) -> dict[str, float]:
        """Request ``changes`` in one call, and return all of the server's resulting values."""
        if changes and not self._values:
            self.set_values({})
        request = ros.Config()
        for name, value in changes.items():  # A value of the wrong type is silently ignored.
            if isinstance(self._values[name], int):
                request.ints.append(ros.IntParameter(name, int(value)))
            else:
                request.doubles.append(ros.DoubleParameter(name, float(value)))
        replaced_values = {name: self._values[name] for name in changes}
        response = call_with_timeout(self._timeout_seconds, self.name, self._service, request)
        self._values = _get_numbers(response.config)
        self._requests.append(_Request(replaced_values, self._values))
        return dict(self._values)

    def pop_overwritten_values(self) -> dict[str, float]:
        """Return the values of other clients that a request replaced before they were read."""
        values = self._overwritten_values
        self._overwritten_values = {}
        return values

    def close(self) -> None:
        """Disconnect."""
        self._service.close()
        for subscriber in self._subscribers:
            ros.unregister(subscriber)

    def _process_updates(self) -> None:
        """Match updates to requests. The update before a match shows what the request replaced."""
        while self._updates:
            update = self._updates.popleft()
            replies = [request.reply for request in self._requests]
            if update in replies:
                requests = [self._requests.popleft() for _ in range(replies.index(update) + 1)]
                for name in requests[-1].replaced_values:
                    value = self._latest_update[name]
                    # Earlier requests are included, because the server's queue can drop updates.
                    if all(value != x.replaced_values.get(name) for x in requests):
                        self._overwritten_values[name] = value
            self._latest_update = update

    def _handle_description(self, description: Any) -> None:
        maxima = _get_numbers(description.max)
        self.bounds = {name: (x, maxima[name]) for name, x in _get_numbers(description.min).items()}

    def _handle_update(self, config: Any) -> None:
        self._updates.append(_get_numbers(config))


def _get_numbers(config: Any) -> dict[str, float]:
    entries = sorted(config.ints + config.doubles, key=lambda entry: entry.name)
    return {entry.name: entry.value for entry in entries}
