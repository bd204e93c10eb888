"""The web server: the page, its WebSocket, and the host, origin and token checks."""

import asyncio
import contextlib
import ipaddress
import json
import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler

from apple.feedback.table import export_ratings
from apple.runtime.checks import InputError, check_integer, check_number
from apple.teach.session import Message, Session

_PAGE_DIRECTORY = Path(__file__).parent / "page"
_FRAMES_PER_SECOND = 30
_MAX_FRAMES_PER_SECOND = 120
_MAX_MESSAGE_LENGTH = 1024
"""Longer messages are refused."""
_MAX_QUEUED_REQUESTS = 200
_MAX_WEBSOCKET_BYTES = 1 << 20
"""A longer message is not read, and closes the connection."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class PageServer:
    """Binds a port on construction, and serves a session on it within :meth:`serving`.

    Args:
        host: The address to listen on. ``0.0.0.0`` binds all interfaces.
        port: The TCP port; 0 selects a free one.
    """

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        port = check_integer("The port", port, 0, 65535)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host or "127.0.0.1", port), family=family)
        except (OSError, TypeError) as error:
            cause = str(getattr(error, "strerror", error)).split(" (while")[0]
            raise InputError(
                f"Cannot listen on {host}:{port} ({cause}). Choose another --host or --port."
            ) from None
        self._token = secrets.token_urlsafe(24)
        hostname = socket.gethostname().lower()
        self._allowed_hosts = {"localhost", host.lower(), hostname, f"{hostname}.local"}
        self.pages: set[web.WebSocketResponse] = set()
        """The connections that are open."""

    @property
    def links(self) -> list[str]:
        """The page's addresses, with the token. The last is the one for other devices."""
        address, port = self._socket.getsockname()[:2]
        hosts = list_reachable_addresses(address, self._socket.family)
        return [
            f"http://{f'[{host}]' if ':' in host else host}:{port}/?token={self._token}"
            for host in hosts
        ]

    @contextlib.contextmanager
    def serving(self, session: Session) -> Iterator[None]:
        """Serve ``session`` from a background thread for the duration of the context."""
        self._session = session
        app = web.Application(middlewares=[self._authorize_request])
        app.router.add_get("/", self._serve_index)
        app.router.add_get("/socket", self._serve_websocket)
        app.router.add_get("/ratings.csv", self._serve_ratings)
        app.router.add_static("/page", _PAGE_DIRECTORY)
        app.on_response_prepare.append(_add_headers)
        app.on_shutdown.append(self._close_pages)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, name="page", daemon=True)
        thread.start()

        def run_coroutine(coroutine: Any) -> None:
            asyncio.run_coroutine_threadsafe(coroutine, loop).result()

        try:
            run_coroutine(runner.setup())
            run_coroutine(web.SockSite(runner, self._socket).start())
            yield
        finally:
            run_coroutine(runner.cleanup())
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    def close(self) -> None:
        """Close the listening socket."""
        self._socket.close()

    @web.middleware
    async def _authorize_request(
        self, request: web.Request, handler: Handler
    ) -> web.StreamResponse:
        # Checking the Host header prevents DNS rebinding.
        allowed_hosts = {*self._allowed_hosts, *(request.get_extra_info("sockname") or ())[:1]}
        host = request.headers.get("Host", "").lower()
        requested_host = (
            host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        )
        if not requested_host or requested_host not in allowed_hosts:
            raise web.HTTPForbidden(text="Unknown host. Use the link that `apple teach` printed.")
        if request.headers.get("Origin", f"http://{host}").lower() != f"http://{host}":
            raise web.HTTPForbidden(text="Other sites may not use this page.")
        token = request.query.get("token", "").encode(errors="replace")
        is_static_file = request.path.startswith("/page/")
        if not is_static_file and not secrets.compare_digest(token, self._token.encode()):
            raise web.HTTPForbidden(text="Open the whole link that `apple teach` printed.")
        return await handler(request)

    async def _serve_index(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(_PAGE_DIRECTORY / "index.html")

    async def _serve_ratings(self, request: web.Request) -> web.StreamResponse:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "ratings.csv")
            await asyncio.to_thread(export_ratings, [self._session.log], path)
            return web.Response(body=path.read_bytes(), content_type="text/csv", charset="utf-8")

    async def _serve_websocket(self, request: web.Request) -> web.StreamResponse:
        page = web.WebSocketResponse(
            heartbeat=10, timeout=0.5, compress=False, max_msg_size=_MAX_WEBSOCKET_BYTES
        )
        await page.prepare(request)
        self.pages.add(page)
        client = object()
        request_queue = asyncio.Queue[Message | None]()
        frame_task = asyncio.create_task(self._send_frames(page, client))
        queue_task = asyncio.create_task(self._process_queue(request_queue, page, client))
        try:
            async for received in page:
                if received.type == WSMsgType.ERROR:
                    break
                try:
                    message = _parse_message(received.data)
                except InputError as error:
                    await _send_response(page, {"type": "refused", "reason": str(error)})
                    continue
                # Pause and steering requests must not wait for disk writes or a comparison.
                if message.get("type") not in ("rate", "undo", "compare"):
                    await _send_response(page, self._handle_message(client, message))
                elif request_queue.qsize() < _MAX_QUEUED_REQUESTS:
                    request_queue.put_nowait(message)
                else:
                    await _send_response(
                        page, _create_refusal(message, "Too many requests. Wait for answers.")
                    )
        finally:
            self._session.robot.controls.mark_absent(client)
            frame_task.cancel()
            self.pages.discard(page)
            request_queue.put_nowait(None)
        await queue_task
        return page

    async def _process_queue(
        self,
        request_queue: asyncio.Queue[Message | None],
        page: web.WebSocketResponse,
        client: object,
    ) -> None:
        while message := await request_queue.get():
            await _send_response(
                page, await asyncio.to_thread(self._handle_message, client, message)
            )

    def _handle_message(self, client: object, message: Message) -> Message | None:
        try:
            response = self._session.handle_message(client, message)
        except InputError as error:
            return _create_refusal(message, str(error))
        return response and response | {"id": message.get("id")}

    async def _send_frames(self, page: web.WebSocketResponse, client: object) -> None:
        """Send only the latest message of each type, so that a slow page drops frames."""
        session = self._session
        get_time = asyncio.get_running_loop().time
        frame_rate = min(_FRAMES_PER_SECOND * max(session.robot.speed, 1), _MAX_FRAMES_PER_SECOND)
        sent_messages: dict[str, Message] = {}
        with contextlib.suppress(ConnectionError):
            while True:
                next_frame_time = get_time() + 1 / frame_rate
                for message_type, message in (
                    session.latest_messages | {"scene": session.robot.scene}
                ).items():
                    if message and sent_messages.get(message_type) is not message:
                        sent_messages[message_type] = message
                        await page.send_json({"type": message_type} | message)
                await page.send_json(session.get_frame(client))
                await asyncio.sleep(next_frame_time - get_time())

    async def _close_pages(self, app: web.Application) -> None:
        reason = b"failed" if self._session.failure else b"ended"
        close_operations = (
            asyncio.wait_for(page.close(message=reason), 1) for page in set(self.pages)
        )
        await asyncio.gather(*close_operations, return_exceptions=True)


def list_reachable_addresses(address: str, family: int) -> list[str]:
    """Return the addresses that reach a server listening on ``address``, loopback first."""
    if not ipaddress.ip_address(address).is_unspecified:
        return [address]
    addresses = [
        ipaddress.ip_address(entry.address.partition("%")[0])
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == family
    ]
    # The first interface is usually the real network, and later ones are bridges and tunnels.
    addresses.reverse()
    return [
        str(candidate)
        for candidate in sorted(addresses, key=lambda candidate: not candidate.is_loopback)
        if not candidate.is_link_local
    ]


def _parse_message(data: str | bytes) -> Message:
    if len(data) > _MAX_MESSAGE_LENGTH:
        raise InputError(f"A message may have at most {_MAX_MESSAGE_LENGTH} characters.")
    try:
        message = json.loads(data, parse_int=float)
    except ValueError, RecursionError:
        message = None
    if not isinstance(message, dict):
        raise InputError("A message must be a JSON object.")
    check_number("id", message.get("id", 0))
    return message


def _create_refusal(message: Message, reason: str) -> Message:
    return {"type": "refused", "reason": reason, "id": message.get("id")}


async def _send_response(page: web.WebSocketResponse, response: Message | None) -> None:
    if response:
        with contextlib.suppress(ConnectionError):
            await page.send_json(response)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
