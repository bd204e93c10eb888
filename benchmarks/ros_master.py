"""A rosmaster for tests and benchmarks, which no robot can see."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from apple.runtime.process import wait_until


@contextlib.contextmanager
def private_master(home: Path) -> Iterator[dict[str, str]]:
    """Run a master on a free port of 127.0.0.1, and yield the environment that its nodes need."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    env = {
        "ROS_MASTER_URI": f"http://127.0.0.1:{address[1]}",
        "ROS_HOSTNAME": "127.0.0.1",
        "ROS_NAMESPACE": "/",
        "ROS_HOME": str(home),
    }

    def is_listening() -> bool:
        with socket.socket() as client:
            return client.connect_ex(address) == 0

    command = ["rosmaster", "--core", "--port", str(address[1])]
    with subprocess.Popen(command, env=os.environ | env) as master:
        try:
            if not wait_until(is_listening, 60):
                raise RuntimeError("rosmaster did not start.")
            yield env
        finally:
            master.kill()
