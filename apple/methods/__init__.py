"""Learners, the training loop and run directories."""

lazy from apple.methods.appld import AppldLearner
lazy from apple.methods.apple import AppleLearner
lazy from apple.methods.appli import AppliLearner
lazy from apple.methods.applr import ApplrLearner
lazy from apple.methods.best_fixed import BestFixedLearner
lazy from apple.methods.imitation.demonstrations import Demonstration, Moment, load_demonstrations
lazy from apple.methods.imitation.imitator import Imitator
lazy from apple.methods.imitation.teleoperator import SimulatedTeleoperator
lazy from apple.methods.learner import Learner
lazy from apple.methods.offline import OfflineLearner
lazy from apple.methods.parked_fleet import ParkedFleet
lazy from apple.methods.targets import Horizon
lazy from apple.methods.training.experiment import Experiment
lazy from apple.methods.training.loop import train
lazy from apple.methods.training.runs import Run

__all__ = [
    "AppldLearner",
    "AppleLearner",
    "AppliLearner",
    "ApplrLearner",
    "BestFixedLearner",
    "Demonstration",
    "Experiment",
    "Horizon",
    "Imitator",
    "Learner",
    "Moment",
    "OfflineLearner",
    "ParkedFleet",
    "Run",
    "SimulatedTeleoperator",
    "load_demonstrations",
    "train",
]
