import http.client
import socket
import threading
import urllib.parse

import pytest

from apple import InputError
from apple.teach.server import PageServer, list_reachable_addresses

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def test_server_requires_token_host_and_origin(start_session):
    link = urllib.parse.urlsplit(start_session().link)
    assert link.hostname == "127.0.0.1" and len(link.query) > 32

    def get_status(path, query=link.query, **headers):
        connection = http.client.HTTPConnection(link.netloc)
        connection.request(
            "GET", f"{path}?{query}", headers=headers | (UPGRADE if path == "/socket" else {})
        )
        with connection.getresponse() as response:
            connection.close()
            return response.status

    for path, expected_status in {"/": 200, "/ratings.csv": 200, "/socket": 101}.items():
        assert get_status(path) == expected_status
        assert get_status(path, Origin=f"http://{link.netloc}") == expected_status
        assert get_status(path, Host=f"localhost:{link.port}") == expected_status
        for query in ("", "token=", link.query[:-1], "token=%C3%A9"):
            assert get_status(path, query) == 403
        for origin in ("http://example.test", "null", "http://127.0.0.1:1"):
            assert get_status(path, Origin=origin) == 403
        assert get_status(path, Host="example.test", Origin="http://example.test") == 403
    assert get_status("/page/../server.py", "") in (403, 404)


def test_invalid_messages_are_refused_without_ending_session(start_session, connect, wait_until):
    live = start_session()
    page = connect(live.link).start()
    rate_template = '{"type": "rate", "value": %s}'
    for data in [
        *("", "{", "[]", "null", "{}", "[" * 1000, b"\xff\x00", "x" * 5000),
        *('{"type": []}', '{"type": "pause"}', '{"type": "here", "id": {}}'),
        '{"type": "steer", "throttle": 5, "turn": 0}',
        *(rate_template % x for x in ("NaN", "2", "0.5", '"0"', "true", "9" * 400)),
        *(
            rate_template % f'0, "name": {x}'
            for x in ("7", '"a\\nb"', '"\\ud800"', f'"{"n" * 61}"')
        ),
    ]:
        page.latest.pop("refused", None)
        page.send_raw(data)
        assert wait_until(lambda: page.latest.get("refused"))["reason"]
    assert not live.log.rows("SELECT 1 FROM presses")
    page.rate(0)
    page.send_raw("x" * 2_000_000)
    wait_until(lambda: not page.connected)
    connect(live.link).rate(1)


def test_port_in_use_raises_input_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as listening_socket,
        pytest.raises(InputError, match="--port"),
    ):
        PageServer(port=listening_socket.getsockname()[1])


def test_wildcard_address_expands_to_interface_addresses():
    assert list_reachable_addresses("127.0.0.1", socket.AF_INET) == ["127.0.0.1"]
    addresses = list_reachable_addresses("0.0.0.0", socket.AF_INET)
    assert addresses[0] == "127.0.0.1" and "0.0.0.0" not in addresses


def test_pause_is_not_blocked_by_log_write(start_session, connect, wait_until):
    live = start_session()
    write_started = threading.Event()
    write_allowed = threading.Event()
    live.log.undo = lambda: write_started.set() or float(write_allowed.wait(60))
    page = connect(live.link).start()
    page.send("undo")
    wait_until(write_started.is_set)
    page.send("pause", paused=True)
    wait_until(lambda: live.controls.paused, 30)
    write_allowed.set()
