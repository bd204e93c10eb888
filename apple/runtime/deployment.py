"""The loop that runs a policy on a robot."""

from __future__ import annotations

import contextlib
import json
import logging
import math
import sys
from typing import Any

import numpy as np

from .checks import InputError
from .client import RosError, RosOptions
from .connection import RobotConnection
from .policy_profile import PolicyProfile
from .process import handle_stop_signals

logger = logging.getLogger(__name__)


class Deployment:
    """Runs ``policy`` on the first scan after each period, while the connection permits it."""

    def __init__(self, policy: Any, connection: RobotConnection, dry_run: bool = False) -> None:
        self._policy = policy
        self._connection = connection
        self._dry_run = dry_run
        self._goal_id = ""
        self._last_decision_time = -math.inf
        self._logged_reason: str | None = None

    def run_cycle(self) -> None:
        """Wait briefly for a scan, and select parameters if a period has passed."""
        client = self._connection.client
        has_new_scan = client.wait_for_scan(0.1)
        reason = self._connection.get_inactive_reason()
        if reason != self._logged_reason and not self._connection.closed.is_set():
            self._logged_reason = reason
            logger.info(f"Waiting: {reason}" if reason else "The policy is choosing.")
        goal_id = client.get_active_goal_id()
        if reason or goal_id != self._goal_id:
            self._goal_id = goal_id
            self._last_decision_time = -math.inf
            self._policy.reset(0, 0)
        now = client.get_time()
        # A decision is also due after the clock jumps back.
        is_due = not 0 <= now - self._last_decision_time < self._policy.period - 1e-6
        if has_new_scan and is_due and not reason:
            self._last_decision_time = now
            with contextlib.suppress(RosError):  # get_inactive_reason reports it.
                self.select_parameters()

    def select_parameters(self) -> bool:
        """Run the policy on the latest readings; return whether its values were applied."""
        policy = self._policy
        client = self._connection.client
        stamp = client.get_scan_stamp()
        current_values = [self._connection.writer.values[name] for name in policy.space.names]
        state = policy.encoder.encode(
            client.get_readings(policy.encoder.lookahead),
            policy.space.to_unit(np.array([current_values])),
        )
        chosen = dict(zip(policy.space.names, policy.select(state)[0].tolist()))
        accepted = self._connection.apply(chosen)
        if accepted is None:
            return False
        if self._dry_run:
            sys.stdout.write(" ".join(f"{name}={x:.3g}" for name, x in accepted.items()) + "\n")
            sys.stdout.flush()
        else:
            choice = {"format": 1, "stamp": stamp, "chosen": chosen, "accepted": accepted}
            client.publish_choice(json.dumps(choice))
        return True


def run_deployment(
    policy: Any, profile: PolicyProfile, options: RosOptions, dry_run: bool = False
) -> None:
    """Run a policy until a stop signal or an error, and then restore the robot's parameters."""
    with contextlib.suppress(KeyboardInterrupt), handle_stop_signals():
        connection = RobotConnection(profile, options, dry_run)
        with contextlib.closing(connection):
            if profile.robot_name:
                logger.info("The policy was made for %s.", profile.robot_name)
            deployment = Deployment(policy, connection, dry_run)
            try:
                while not connection.closed.is_set():
                    deployment.run_cycle()
            except InputError:
                if not connection.closed.is_set():  # A shutdown can interrupt a cycle.
                    raise
            connection.raise_fatal_error()
