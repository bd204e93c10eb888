"""The rating page, its server, and the teaching session."""

lazy from apple.teach.lesson import Lesson
lazy from apple.teach.opening import open_lesson
lazy from apple.teach.robot import LiveRobot, RealTimeRobot
lazy from apple.teach.server import PageServer
lazy from apple.teach.session import Session

__all__ = ["Lesson", "LiveRobot", "PageServer", "RealTimeRobot", "Session", "open_lesson"]
