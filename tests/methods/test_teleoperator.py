import numpy as np
import pytest

from apple import InputError, Outcome, Rules, SimulatedTeleoperator, Simulator, World

EMPTY_WORLD = World(name="empty", circles=np.empty((0, 3)), start=(0, 0, 0), goal=(6, 0))


def create_ring_world(gap_width):
    """Return a ring around the start, with an opening of ``gap_width`` metres towards the goal."""
    angles = np.linspace(0, 2 * np.pi, 120)
    ring = np.column_stack([2.5 * np.cos(angles), 2.5 * np.sin(angles), np.full(120, 0.075)])
    is_wall = (ring[:, 0] < 0) | (abs(ring[:, 1]) >= gap_width / 2 + 0.075 * bool(gap_width))
    return World(name="ring", circles=ring[is_wall], start=(0, 0, 0), goal=(6, 0))


def test_demonstration_exceeds_planner_speed_in_hard_world(worlds):
    simulator = Simulator(worlds[-1:])
    demonstration = SimulatedTeleoperator().demonstrate(simulator, np.random.default_rng(0))
    assert simulator.state["outcome"][0] == Outcome.SUCCEEDED
    assert demonstration.kind == "whole" and demonstration.driven.all()
    assert demonstration.commands[:, 0].mean() > 2 * simulator.robot.planner.max_vel_x


def test_failure_takeover_passes_gap_that_stalls_planner():
    simulator = Simulator([create_ring_world(0.52)])
    teleoperator = SimulatedTeleoperator(speed=1.0, tight_speed=0.4, seconds=8)
    takeover = teleoperator.intervene(simulator, "failure", np.random.default_rng(0))
    assert takeover.kind == "failure"
    assert takeover.odometry[takeover.driven][0, 0] < 2.5 < takeover.odometry[-1, 0]


def test_slow_takeover_requires_slower_planner():
    simulator = Simulator([EMPTY_WORLD], rules=Rules(time_limit=7))
    rng = np.random.default_rng(0)
    takeover = SimulatedTeleoperator(speed=1.5).intervene(simulator, "slow", rng)
    assert takeover.commands[takeover.driven, 0].max() == 1.5
    assert takeover.odometry[~takeover.driven, 3].max() <= 0.5
    simulator = Simulator([EMPTY_WORLD], rules=Rules(time_limit=3.5))
    assert SimulatedTeleoperator(speed=0.5).intervene(simulator, "slow", rng) is None
    assert SimulatedTeleoperator().intervene(simulator, "failure", rng) is None


def test_demonstrate_raises_if_goal_is_unreachable():
    simulator = Simulator([create_ring_world(0)], rules=Rules(time_limit=0.2))
    with pytest.raises(InputError, match="reached no goal"):
        SimulatedTeleoperator().demonstrate(simulator, np.random.default_rng(0))
