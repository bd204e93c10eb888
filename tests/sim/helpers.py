"""Worlds and simulators that the simulator's tests share."""

import numpy as np
from hypothesis import strategies as st

from apple import Robot, Rules, Simulator, World

EXACT_START = Rules(start_noise=0)
IDEAL_ROBOT = Robot().ideal()
SEEDS = st.integers(0, 2**32 - 1)


def create_open_world(circles=(), *, start=(0, 0, 0), goal=(6, 0), **obstacles):
    circles = np.reshape(circles, (-1, 3))
    return World(name="open", circles=circles, start=start, goal=goal, **obstacles)


def create_simulator(world, robot=IDEAL_ROBOT, rules=EXACT_START, seed=0):
    """Return a simulator of one robot that has taken its first scan and plan."""
    simulator = Simulator([world], 1, robot, rules)
    simulator.reset(0, 0, seed)
    simulator.advance(0)
    return simulator
