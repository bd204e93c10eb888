"""Simulated and human raters, rating levels, and the rating log."""

lazy from apple.feedback.credit import Credit
lazy from apple.feedback.criteria import Clearance, Mixture, Smoothness, Speed
lazy from apple.feedback.flaws import Delay, Flaw, Lapses, Leniency, Mistakes, Noise, OnlyComplains
lazy from apple.feedback.human import HumanRater
lazy from apple.feedback.levels import FeedbackDiscretizer
lazy from apple.feedback.log import RatingLog
lazy from apple.feedback.raters import Rater, SimulatedRater
lazy from apple.feedback.table import export_ratings

__all__ = [
    "Clearance",
    "Credit",
    "Delay",
    "FeedbackDiscretizer",
    "Flaw",
    "HumanRater",
    "Lapses",
    "Leniency",
    "Mistakes",
    "Mixture",
    "Noise",
    "OnlyComplains",
    "Rater",
    "RatingLog",
    "SimulatedRater",
    "Smoothness",
    "Speed",
    "export_ratings",
]
