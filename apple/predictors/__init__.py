"""Torch networks that predict ratings, contexts and action values."""

lazy from apple.predictors.context import ContextClassifier
lazy from apple.predictors.feedback import FeedbackModel

__all__ = ["ContextClassifier", "FeedbackModel"]
