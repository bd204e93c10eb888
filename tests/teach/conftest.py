import asyncio
import contextlib
import threading
import time
import types

import aiohttp
import pytest

from apple.methods.training.loop import train
from apple.teach.opening import open_lesson
from apple.teach.server import PageServer


def _wait_until(predicate, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"predicate was false for {timeout_seconds} s"
        time.sleep(0.01)
    return result


@pytest.fixture(scope="session")
def wait_until():
    """Return a function that polls `predicate` until it is truthy, and returns its result."""
    return _wait_until


class Client:
    """A WebSocket client of the page's protocol. It sends heartbeats while `watching` is set."""

    def __init__(self, link):
        self.latest = {}
        self.responses = {}
        self.watching = True
        self._request_id = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._receive_messages(link)]
        )
        self._thread.start()
        _wait_until(lambda: "frame" in self.latest)

    async def _receive_messages(self, link):
        async with aiohttp.ClientSession() as http:
            self._socket = await http.ws_connect(link.replace("/?", "/socket?"))
            async for text in self._socket:
                message = text.json()
                self.latest[message["type"]] = message
                if "id" in message:
                    self.responses[message["id"]] = message
                if self.watching and message["type"] == "frame":
                    with contextlib.suppress(ConnectionError):
                        await self._socket.send_json({"type": "here", "visible": True})

    @property
    def connected(self):
        return self._thread.is_alive()

    def send_raw(self, data):
        send = self._socket.send_bytes if isinstance(data, bytes) else self._socket.send_str
        asyncio.run_coroutine_threadsafe(send(data), self._loop)

    def send(self, message_type, **fields):
        message = {"type": message_type, **fields}
        asyncio.run_coroutine_threadsafe(self._socket.send_json(message), self._loop)

    def send_request(self, message_type, **fields):
        """Return the response, or None if the connection closes first."""
        self._request_id += 1
        self.send(message_type, id=self._request_id, **fields)
        _wait_until(lambda: self._request_id in self.responses or not self.connected)
        return self.responses.get(self._request_id)

    def rate(self, value, **fields):
        """Retry until saved: on a loaded machine the presence timeout may expire."""
        _wait_until(lambda: self.send_request("rate", value=value, **fields)["type"] == "saved")

    def start(self):
        self.send("pause", paused=False)
        _wait_until(lambda: "decision" in self.latest)
        return self

    def close(self):
        if self.connected:
            asyncio.run_coroutine_threadsafe(self._socket.close(), self._loop)
        self._thread.join()


@pytest.fixture
def connect():
    """Connect a `Client` to a link."""
    with contextlib.ExitStack() as stack:
        yield lambda link: stack.enter_context(contextlib.closing(Client(link)))


@pytest.fixture
def start_session(tmp_path):
    """Start a session in this process, with its server and its training loop."""
    with contextlib.ExitStack() as stack:

        def start_training_session(*bindings, speed=5, out=tmp_path / "session", **options):
            server = stack.enter_context(contextlib.closing(PageServer()))
            all_bindings = ["AppleLearner.updates_per_signal = 0.25", *bindings]
            lesson, run = stack.enter_context(
                open_lesson("half_hour", out, all_bindings, speed=speed, **options)
            )
            session = lesson.session
            stop_error = OSError("The test is over.")
            stack.enter_context(server.serving(session))

            def run_training():
                try:
                    train(lesson, session.budget, run)
                    lesson.finish()
                except OSError as error:
                    assert error is stop_error

            thread = threading.Thread(target=run_training)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, session, "failure", stop_error)
            _wait_until(lambda: "progress" in session.latest_messages)
            return types.SimpleNamespace(
                link=server.links[0],
                out=out,
                lesson=lesson,
                session=session,
                log=session.log,
                robot=session.robot,
                controls=session.robot.controls,
                buffer=lesson.learner.buffer,
            )

        yield start_training_session
