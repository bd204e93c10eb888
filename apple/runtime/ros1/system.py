"""The system's ROS 1 packages, imported on first use, and calls to the master with timeouts."""

from __future__ import annotations

import contextlib
import importlib
import logging
import socket
import sys
import urllib.parse
import warnings
from typing import Any

from ..checks import InputError
from ..client import RosError
from ..process import PACKAGE_LOGGER, call_with_timeout

PACKAGES = (
    "python3-rospy python3-rosmaster python3-dynamic-reconfigure python3-actionlib "
    "python3-move-base-msgs python3-nav-msgs python3-sensor-msgs python3-std-srvs python3-tf2-msgs"
)
_SYSTEM_PACKAGES = "/usr/lib/python3/dist-packages"
_MODULES = {
    "actionlib": "SimpleActionServer",
    "actionlib_msgs.msg": "GoalID GoalStatus GoalStatusArray",
    "dynamic_reconfigure.msg": "Config ConfigDescription DoubleParameter IntParameter",
    "dynamic_reconfigure.server": "Server",
    "dynamic_reconfigure.srv": "Reconfigure",
    "geometry_msgs.msg": "PoseStamped TransformStamped Twist",
    "move_base_msgs.msg": "MoveBaseAction MoveBaseActionGoal MoveBaseFeedback",
    "nav_msgs.msg": "OccupancyGrid Odometry Path",
    "rosgraph": "Master",
    "rosgraph.network": "encode_ros_handshake_header",
    "rosgraph_msgs.msg": "Clock",
    "rospy": "AnyMsg Publisher ROSException Service ServiceProxy Subscriber Time core get_name "
    "get_namespace get_node_uri get_time init_node is_shutdown on_shutdown resolve_name "
    "set_param signal_shutdown",
    "sensor_msgs.msg": "Joy LaserScan",
    "std_msgs.msg": "Bool String",
    "std_srvs.srv": "Empty",
    "tf2_msgs.msg": "TFMessage",
}
_MASTER_TIMEOUT_SECONDS = 5.0
_MODULE_BY_NAME = {name: module for module, names in _MODULES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _SYSTEM_PACKAGES not in sys.path:
        sys.path.append(_SYSTEM_PACKAGES)  # Last, so that a virtual environment's NumPy is used.
    # From Python 3.12 on, the backslashes in actionlib's docstrings cause a SyntaxWarning.
    warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*actionlib")
    try:
        value = globals()[name] = getattr(importlib.import_module(_MODULE_BY_NAME[name]), name)
    except ImportError as error:
        raise InputError(
            f"This needs ROS 1 ({error}). On Noetic: source /opt/ros/noetic/setup.bash. "
            f"On Debian or Ubuntu: sudo apt install {PACKAGES}"
        ) from None
    return value


def unregister(endpoint: Any) -> None:
    """End a subscription or publication, even if the master has exited."""
    with contextlib.suppress(RosError):
        call_with_timeout(1.0, "The ROS master", endpoint.unregister)


def call_master(method_name: str, *arguments: Any) -> Any:
    """Call a method of the ROS master's API."""
    master = __getattr__("Master")("/apple")
    peer_name = f"The ROS master at {master.master_uri}"
    method = getattr(master, method_name)
    return call_with_timeout(_MASTER_TIMEOUT_SECONDS, peer_name, method, *arguments)


def get_parameter(name: str, default: Any = None) -> Any:
    """Return a value from the parameter server."""
    return call_master("getParam", name) if call_master("hasParam", name) else default


def is_node_alive(uri: str, request: bytes = b"") -> bool:
    """Return whether a node listens at ``uri``. The kernel accepts for a suspended one too."""
    address = urllib.parse.urlsplit(uri)
    try:
        with socket.create_connection((address.hostname, address.port or 0), 3.0) as connection:
            connection.sendall(request)
    except OSError:
        return False
    return True


def check_master() -> None:
    """Raise unless ROS is installed and its master responds; rospy would block indefinitely."""
    try:
        call_master("getPid")
    except RosError as error:
        raise RosError(f"{error} Start roscore, or set ROS_MASTER_URI.") from None


def start_node(name: str = "apple") -> None:
    """Make this process a ROS node, unless it is one."""
    if __getattr__("core").is_initialized():
        return
    check_master()
    root_logger = logging.getLogger()
    handlers = list(root_logger.handlers)
    # init_node replaces the root handlers with a log file, which would hide all warnings.
    if not PACKAGE_LOGGER.hasHandlers() and logging.lastResort is not None:
        PACKAGE_LOGGER.addHandler(logging.lastResort)
    __getattr__("init_node")(name, anonymous=True, disable_signals=True)
    for handler in handlers:
        root_logger.addHandler(handler)
