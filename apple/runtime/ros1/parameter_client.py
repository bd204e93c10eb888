"""The parameters of a ROS 1 move_base."""

from __future__ import annotations

import ast
import contextlib
import os
import posixpath
import time
from typing import Any, Iterator, Mapping

import numpy as np

from ..checks import check_array
from ..client import RosError, ServerDescription, StackDescription
from ..safety_limits import infer_role
from ..transforms import compute_inscribed_radius
from . import system as ros
from .graph import Graph
from .reconfigure import ReconfigureClient

_COSTMAPS = ("local_costmap", "global_costmap")
_DEFAULT_FOOTPRINT_PADDING = 0.01
_PLUGIN_CHECK_SECONDS = 1.0


class Ros1ParameterClient:
    """A :class:`~apple.runtime.client.ParameterClient` for dynamic_reconfigure.

    Args:
        stack_name: The move_base node's full name.
        timeout_seconds: The timeout of each request to a server.
        master_uri: For the watchdog process, the master that its parent uses.
    """

    def __init__(
        self, stack_name: str, timeout_seconds: float, master_uri: str | None = None
    ) -> None:
        if master_uri:
            os.environ["ROS_MASTER_URI"] = master_uri
            ros.ServiceProxy, ros.Reconfigure, ros.Config  # noqa: B018 (imported before it is urgent)
        self.stack_name = stack_name
        self._timeout_seconds = timeout_seconds
        self._backup_key = f"/apple/originals{stack_name}"
        self._servers: dict[str, ReconfigureClient] = {}
        self._plugin_name = ""
        self._plugin_check_time = 0.0

    def connect(self) -> StackDescription:
        """Find the servers of the local planner and of the inflation layers."""
        self.disconnect()
        names = Graph(self.stack_name).servers
        if not self._is_server_alive(self.stack_name):
            raise RosError(f"{self.stack_name} is not running.")
        self._plugin_name = self._get_plugin_name()
        for name in filter(self._is_server_alive, names):
            self._servers[name] = ReconfigureClient(name, self._timeout_seconds)
            self._servers[name].subscribe()
        bounds = {name: server.wait_for_bounds() for name, server in self._servers.items()}
        planner = self._find_planner(bounds)
        layers = [x for x in bounds if "inflation_radius" in bounds[x] and x != planner]
        for name in bounds.keys() - {planner, *layers}:
            self._servers.pop(name).close()
        servers = [ServerDescription(planner, bounds[planner])]
        for name in layers:
            resolution = ros.get_parameter(f"{posixpath.dirname(name)}/resolution")
            is_valid = isinstance(resolution, (int, float)) and resolution > 0
            servers.append(ServerDescription(name, bounds[name], resolution if is_valid else None))
        radius = max(map(self._read_inscribed_radius, _COSTMAPS))
        return StackDescription(posixpath.basename(planner), servers, radius or None)

    def check_connection(self) -> None:
        """Raise if a server has exited, or move_base has loaded another local planner."""
        for server in self._servers.values():
            server.check_connection()
        if time.monotonic() - self._plugin_check_time > _PLUGIN_CHECK_SECONDS:
            plugin_name = self._get_plugin_name()
            if plugin_name != self._plugin_name:
                raise RosError(f"{self.stack_name} changed its local planner to {plugin_name}.")

    def disconnect(self) -> None:
        """Close the connections to the servers."""
        while self._servers:
            self._servers.popitem()[1].close()

    def get_parameters(self, server_name: str) -> dict[str, float]:
        """Return a server's numeric values."""
        with self._open_server(server_name) as server:
            return server.get_values()

    def set_parameters(self, server_name: str, values: Mapping[str, float]) -> dict[str, float]:
        """Set ``values`` in one request, and return all of the server's resulting values."""
        with self._open_server(server_name) as server:
            return server.set_values(values)

    def pop_overwritten_values(self, server_name: str) -> dict[str, float]:
        """Return the values of other clients that a request replaced before they were read."""
        return self._servers[server_name].pop_overwritten_values()

    def get_startup_parameters(self, server_name: str) -> dict[str, Any]:
        """Return the parameter server's copy, which dynamic_reconfigure loads at a start."""
        return ros.get_parameter(server_name, {})

    def set_startup_parameters(self, server_name: str, values: Mapping[str, float]) -> None:
        """Change the parameter server's copy."""
        for name, value in values.items():
            ros.call_master("setParam", f"{server_name}/{name}", value)

    def read_backup(self) -> str | None:
        """Return the backup from the parameter server."""
        return ros.get_parameter(self._backup_key)

    def write_backup(self, text: str | None) -> None:
        """Store the backup on the parameter server, or delete it."""
        if text is not None:
            ros.call_master("setParam", self._backup_key, text)
        elif ros.call_master("hasParam", self._backup_key):
            ros.call_master("deleteParam", self._backup_key)

    def get_process_address(self) -> str:
        """Return this node's URI."""
        return ros.get_node_uri()

    def is_process_alive(self, address: str) -> bool:
        """Return whether a node listens at this URI."""
        return ros.is_node_alive(address)

    def get_constructor_arguments(self) -> list[Any]:
        """Return the arguments for the watchdog's client."""
        return [self.stack_name, self._timeout_seconds, ros.Master("/apple").master_uri]

    @contextlib.contextmanager
    def _open_server(self, name: str) -> Iterator[ReconfigureClient]:
        if name in self._servers:
            yield self._servers[name]
        else:
            with contextlib.closing(ReconfigureClient(name, self._timeout_seconds)) as server:
                yield server

    def _is_server_alive(self, name: str) -> bool:
        """The master keeps listing the services of a killed node, such as its former planner's."""
        service = f"{name}/set_parameters"
        # Without TCPROS's probe header, the server would log a failed handshake.
        header = {"probe": "1", "md5sum": "*", "callerid": "/apple", "service": service}
        uri = ros.call_master("lookupService", service)
        return ros.is_node_alive(uri, ros.encode_ros_handshake_header(header))

    def _get_plugin_name(self) -> str:
        self._plugin_check_time = time.monotonic()
        return str(ros.get_parameter(f"{self.stack_name}/base_local_planner", ""))

    def _find_planner(self, bounds: Mapping[str, Mapping[str, Any]]) -> str:
        class_name = self._plugin_name.replace(":", "/").split("/")[-1]
        names = [x for x in bounds if posixpath.basename(x) == class_name]
        names = names or [x for x in bounds if "linear_speed" in map(infer_role, bounds[x])]
        if not names:
            raise RosError(f"The local planner of {self.stack_name} has no parameter server.")
        return names[0]

    def _read_inscribed_radius(self, costmap_name: str) -> float:
        """Return a costmap's inscribed radius in metres, or zero if it has no footprint."""
        settings = ros.get_parameter(f"{self.stack_name}/{costmap_name}", {})
        padding = settings.get("footprint_padding", _DEFAULT_FOOTPRINT_PADDING)
        footprint = settings.get("footprint")
        # Like costmap_2d, use robot_radius unless the footprint is a valid polygon.
        with contextlib.suppress(ValueError, SyntaxError):
            footprint = ast.literal_eval(footprint) if isinstance(footprint, str) else footprint
            corners = check_array("footprint", footprint, (None, 2))
            if len(corners) >= 3:
                return compute_inscribed_radius(corners + np.sign(corners) * padding)
        return settings["robot_radius"] + padding if "robot_radius" in settings else 0.0
