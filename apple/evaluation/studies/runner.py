"""Runs a study's pending cells, and reports on all its finished cells."""

import contextlib
import fnmatch
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from apple.configs.loader import Config, load_config
from apple.evaluation.studies import workers
from apple.evaluation.studies.directory import StudyDirectory
from apple.evaluation.studies.jobs import Job
from apple.evaluation.studies.plan import CellPlan, plan_study
from apple.evaluation.studies.report import write_study_report
from apple.evaluation.studies.table import CellMetrics, Row, build_rows, write_table
from apple.files import write_text
from apple.robots.summary import describe_robot, get_robot_name
from apple.runtime.checks import InputError, check_integer, format_suggestion
from apple.sim.scheduler import get_default_thread_count

logger = logging.getLogger(__name__)


class StudyResult(NamedTuple):
    """The result of :func:`~apple.run_study`."""

    rows: list[Row]
    """The rows of ``results.csv``, one per finished cell."""
    failed: dict[str, str]
    """The error of each cell that failed in this call."""


def run_study(
    config: Config | str | Path,
    out: str | Path,
    *,
    jobs: int | None = None,
    scheduler: Any = None,
    only: Sequence[str] = (),
    say: Callable[[str], None] | None = None,
) -> StudyResult:
    """Train and evaluate the cells that are missing from ``out``, and write its table and report.

    Args:
        config: A study's gin file, or the result of :func:`~apple.load_config` for one.
        out: The study's directory, new or from an earlier call.
        jobs: The number of concurrent cells, which share the cores; by default, one per core.
            With more than one, a script needs ``if __name__ == "__main__":``.
        scheduler: A Dask cluster object, or a scheduler's address, whose workers run the cells.
        only: Run only cells whose names match one of these patterns, such as ``applr*``.
        say: Called with each progress message. By default they are logged at level INFO.
    """
    if jobs is not None and scheduler is not None:
        raise InputError(f"jobs={jobs} has no effect with a scheduler. Remove --jobs.")
    jobs = get_default_thread_count() if jobs is None else check_integer("--jobs", jobs, 1, 4096)
    report_progress = say or logger.info
    config = config if isinstance(config, Config) else load_config(config)
    directory = StudyDirectory(out)
    plans = plan_study(config)
    selected_plans = select_plans(plans, only)
    errors = {}
    with directory.acquire_lock(config.text):
        reasons = {plan: directory.get_pending_reason(plan) for plan in plans}
        finished = {plan: directory.read_metrics(plan) for plan in plans if not reasons[plan]}
        pending = {plan.cell.name: plan for plan in selected_plans if reasons[plan]}
        for robot in dict.fromkeys(plan.experiment.effective_robot for plan in selected_plans):
            if robot.is_custom:
                report_progress(describe_robot(robot))
        report_progress(f"{len(plans)} cells: {len(finished)} finished, {len(pending)} to run.")
        for name, plan in pending.items():
            if reasons[plan] != "new":
                report_progress(f"{name}: {reasons[plan]}.")

        rows = _write_outputs(directory, plans, finished)
        queue = (plan.create_job(directory.read_trained_files(plan)) for plan in pending.values())
        with contextlib.closing(_start_jobs(queue, min(jobs, len(pending)), scheduler)) as results:
            for completed_count, (name, result) in enumerate(results, 1):
                plan = pending[name]
                if isinstance(result, str):
                    write_text(directory.get_error_path(plan), result)
                    errors[name] = directory.read_error(plan)
                    status = f"failed: {errors[name]}"
                else:
                    directory.save_cell(plan, result)
                    finished[plan] = directory.read_metrics(plan)
                    status = f"scored {finished[plan].results.summary(name).score.mean:.3f}"
                rows = _write_outputs(directory, plans, finished)
                report_progress(f"[{completed_count}/{len(pending)}] {name} {status}")
    return StudyResult(rows, errors)


def select_plans(plans: Sequence[CellPlan], patterns: Sequence[str]) -> list[CellPlan]:
    """Return the plans whose cell name matches one of ``patterns``, or all if it is empty."""
    if isinstance(patterns, str):
        patterns = [patterns]
    names = [plan.cell.name for plan in plans]
    selected_names = set()
    for pattern in patterns or ["*"]:
        if not (matches := fnmatch.filter(names, pattern)):
            raise InputError(
                f"No cell name matches {pattern!r}. {format_suggestion(pattern, names)}"
            )
        selected_names.update(matches)
    return [plan for plan in plans if plan.cell.name in selected_names]


def _start_jobs(jobs: Iterator[Job], process_count: int, scheduler: Any) -> workers.JobResults:
    thread_count = get_default_thread_count()
    if process_count and scheduler is not None:
        return workers.run_on_dask(jobs, scheduler)
    if process_count > 1:
        return workers.run_in_processes(jobs, process_count, max(thread_count // process_count, 1))
    return workers.run_sequentially(jobs, thread_count)


def _write_outputs(
    directory: StudyDirectory, plans: Sequence[CellPlan], finished: Mapping[CellPlan, CellMetrics]
) -> list[Row]:
    """Write ``results.csv`` and ``report.html``, and return the table's rows."""
    rows = build_rows({plan: finished[plan] for plan in plans if plan in finished})
    write_table(directory.path / "results.csv", rows)
    unfinished = {
        plan.cell.name: directory.read_error(plan) or "not run"
        for plan in plans
        if plan not in finished
    }
    description = _describe_evaluation(plans[0])
    write_study_report(
        directory.path / "report.html", rows, plans[0].study, description, unfinished
    )
    return rows


def _describe_evaluation(plan: CellPlan) -> str:
    worlds_path = plan.experiment.worlds
    worlds_name = Path(worlds_path).name if worlds_path else "the generated worlds"
    sentences = [
        f"{len(plan.evaluation.worlds)} world(s), {plan.study.runs} run(s) each: the "
        f"{plan.study.split!r} split of {worlds_name}."
    ]
    robot = plan.experiment.robot
    if robot.is_custom:
        sentences += [f"The robot is {get_robot_name(robot)}.", *robot.caveats]
    return " ".join(sentences)
