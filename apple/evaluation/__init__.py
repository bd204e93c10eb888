"""The evaluation protocol, its statistics and reports."""

lazy from apple.evaluation.protocol import evaluate
lazy from apple.evaluation.report import write_report
lazy from apple.evaluation.results import Results
lazy from apple.evaluation.studies.runner import run_study

__all__ = ["Results", "evaluate", "run_study", "write_report"]
