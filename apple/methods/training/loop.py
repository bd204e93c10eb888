"""The training loop of every method."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from apple.configs.loader import Config
from apple.files import write_text
from apple.imports import import_extra
from apple.methods.learner import Learner, fork_torch_rng
from apple.methods.training.checkpoint import Checkpoint
from apple.methods.training.freezing import check_savable, freeze_policy, get_final_policy
from apple.methods.training.resuming import check_resumable, describe_setup
from apple.methods.training.runs import Run
from apple.policies.trained import TrainedPolicy
from apple.policies.verification import RoundTripError
from apple.progress import show_progress_bar
from apple.records import Outcome
from apple.runtime.checks import InputError, check_integer

MetricsRow = dict[str, Any]
_METRICS_ROW_COUNT = 100
logger = logging.getLogger(__name__)


def train(
    learner: Learner,
    signals: int,
    run: Run | str | Path | None = None,
    *,
    progress: bool = False,
    tensorboard: bool = False,
    checkpoint_seconds: float | None = 10.0,
) -> TrainedPolicy:
    """Train until the learner's total reaches ``signals``, and return the policy.

    With a ``run``, a policy that would not load as the same function is rejected before training.
    Without one, a network that cannot be frozen is returned as the learner's torch policy.

    Args:
        learner: The method.
        signals: The total budget: ratings, or steps for a method without a rater.
        run: The destination of metrics, checkpoints and the policy. A path creates a run; an
            existing :class:`Run` is resumed from its checkpoint. Ctrl-C and SIGTERM save, then
            stop.
        progress: Whether to show a progress bar.
        tensorboard: Whether to write the metrics for TensorBoard too, into the run.
        checkpoint_seconds: The interval between checkpoints. With ``None``, only the final policy
            is saved.
    """
    signals = check_integer("signals", signals, 1)
    if run is not None:
        check_savable(learner)
    if isinstance(run, str | Path):
        run = Run.create(run, seed=learner.seed)
    with contextlib.ExitStack() as stack:
        stack.enter_context(fork_torch_rng(learner.device))
        rows: list[MetricsRow] = []
        if run is not None:
            stack.enter_context(run.training())
            run.update_details()
            check_resumable(run, learner, signals)
            checkpoint = Checkpoint(run.folder / "checkpoint")
            rows = checkpoint.load(learner)
            _record_start(run, learner, signals)
        summary_writer = (
            stack.enter_context(_create_summary_writer(run.folder, learner.signals))
            if run and tensorboard
            else None
        )
        update_progress = stack.enter_context(
            show_progress_bar("Training", signals, progress, learner.signals)
        )
        stack.enter_context(_use_one_torch_thread())
        learner.start()
        if learner.signals >= signals:
            logger.warning(
                "Nothing to train: the learner is at %s signals, and the budget of %s is a total. "
                "Raise signals to continue.",
                f"{learner.signals:,}",
                f"{signals:,}",
            )
        is_interrupted = stack.enter_context(_defer_interrupts())
        start_time = time.monotonic() - (rows[-1]["seconds"] if rows else 0)
        last_save_time = time.monotonic()
        should_stop = False
        while not should_stop:
            if learner.signals < signals:
                learner.advance(signals)
            update_progress(learner.signals)
            should_stop = learner.signals >= signals or is_interrupted()
            is_checkpoint_due = (
                checkpoint_seconds is not None
                and time.monotonic() - last_save_time >= checkpoint_seconds
            )
            unreported_signals = learner.signals - (rows[-1]["signals"] if rows else 0)
            if unreported_signals >= signals / _METRICS_ROW_COUNT or (
                should_stop and unreported_signals
            ):
                rows.append(_summarize_metrics(learner, time.monotonic() - start_time))
                if run is not None:
                    run.write_metrics(rows)
                if summary_writer is not None:
                    for name, value in rows[-1].items():
                        summary_writer.add_scalar(name, value, learner.signals)
            if run is not None and (should_stop or is_checkpoint_due):
                _save_run(
                    run, learner, signals, rows, None if checkpoint_seconds is None else checkpoint
                )
                last_save_time = time.monotonic()
        if learner.signals < signals:
            raise KeyboardInterrupt
    if reason := learner.get_untrained_reason():
        if run is None or not (run.folder / "policy.json").exists():
            raise InputError(reason)
        logger.warning(reason)
    return cast(TrainedPolicy, get_final_policy(learner))


def _record_start(run: Run, learner: Learner, budget: int) -> None:
    configured_budget = Config(run.config).literals().get("Experiment.signals")
    if isinstance(configured_budget, int | float) and configured_budget != budget:
        write_text(run.folder / "config.gin", f"{run.config}\nExperiment.signals = {budget}\n")
    run.update_details(**describe_setup(learner), budget=budget, finished=False)


def _save_run(
    run: Run, learner: Learner, budget: int, rows: list[MetricsRow], checkpoint: Checkpoint | None
) -> None:
    # Freezing comes first so that NaN weights, which it refuses, never replace a checkpoint.
    try:
        policy = freeze_policy(learner)
    except RoundTripError:
        if checkpoint is not None:
            checkpoint.save(learner, rows)
        raise
    if checkpoint is not None:
        checkpoint.save(learner, rows)
    untrained_reason = learner.get_untrained_reason()
    policy.unfinished = untrained_reason
    if not untrained_reason and learner.signals < budget:
        policy.unfinished = f"It was saved at {learner.signals:,} of {budget:,} signals."
    # Release 0.1.0 saved untrained policies. Saving again marks them as unfinished.
    if not untrained_reason or (run.folder / "policy.json").exists():
        policy.save(run.folder)
    run.update_details(signals=learner.signals, finished=not policy.unfinished)


def _summarize_metrics(learner: Learner, seconds: float) -> MetricsRow:
    """Return a row of metrics from ``learner.notes``, and clear them."""
    outcomes = np.array(learner.notes.pop("outcome", []))
    row = {"signals": learner.signals, "seconds": round(seconds, 2), "episodes": len(outcomes)}
    row["collisions"] = int((outcomes == Outcome.COLLIDED).sum())
    notes: dict[str, Any] = {"success": outcomes == Outcome.SUCCEEDED, **learner.notes}
    learner.notes = {}
    means = {
        name: sum(map(float, values)) / len(values) for name, values in notes.items() if len(values)
    }
    return row | {name: float(f"{mean:.5g}") for name, mean in means.items()}


def import_tensorboard_writer() -> Any:
    """Return TensorBoard's writer class, or raise with the command that installs it."""
    return import_extra("torch.utils.tensorboard", "tensorboard").SummaryWriter


def _create_summary_writer(run_directory: Path, signals: int) -> Any:
    return import_tensorboard_writer()(run_directory / "tensorboard", purge_step=signals + 1)


@contextlib.contextmanager
def _use_one_torch_thread() -> Iterator[None]:
    """Leave the other cores to the simulator, and make torch's reductions deterministic."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)


@contextlib.contextmanager
def _defer_interrupts() -> Iterator[Callable[[], bool]]:
    """Yield a predicate for Ctrl-C or SIGTERM. A second signal interrupts immediately."""
    received_signals: list[int] = []

    def handle_signal(signal_number: int, frame: Any) -> None:
        if received_signals:
            raise KeyboardInterrupt
        received_signals.append(signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread
    }
    try:
        yield lambda: bool(received_signals)
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
