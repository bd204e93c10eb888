"""Gymnasium environments, and the state encoder for simulated and physical robots."""

lazy from apple.envs.fleet import Fleet, SimulatedFleet, Status
lazy from apple.envs.jackal import JackalEnv
lazy from apple.envs.step import Step
lazy from apple.envs.vector import JackalVectorEnv
lazy from apple.runtime.encoder import Readings, StateEncoder

__all__ = [
    "Fleet",
    "JackalEnv",
    "JackalVectorEnv",
    "Readings",
    "SimulatedFleet",
    "StateEncoder",
    "Status",
    "Step",
]
