"""Job execution: in this process, in one subprocess per job, or on a Dask cluster."""

import contextlib
import itertools
import multiprocessing
import os
import shutil
import tempfile
import threading
from collections.abc import Generator, Iterable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from apple.evaluation.studies.jobs import Files, Job, run_job
from apple.imports import import_extra
from apple.runtime.checks import InputError

type JobResults = Generator[tuple[str, Files | str]]
"""Each job's name and result, in order of completion. Closing it cancels the remaining jobs."""


def run_sequentially(jobs: Iterable[Job], thread_count: int) -> JobResults:
    """Run the jobs in this process."""
    for job in jobs:
        yield job.name, run_job(job, thread_count)


def run_in_processes(jobs: Iterable[Job], process_count: int, thread_count: int) -> JobResults:
    """Run ``process_count`` jobs at a time. A pool would lose them all if one were killed."""
    context = multiprocessing.get_context("spawn")
    queued_jobs = iter(jobs)
    running: dict[Any, tuple[str, BaseProcess]] = {}
    with tempfile.TemporaryDirectory(prefix="apple-study-") as temporary_root:
        try:
            while True:
                for job in itertools.islice(queued_jobs, process_count - len(running)):
                    receiver, sender = context.Pipe(duplex=False)
                    arguments = job, thread_count, temporary_root, sender
                    process: BaseProcess = context.Process(target=_run_worker, args=arguments)
                    process.start()
                    sender.close()
                    running[receiver] = job.name, process
                if not running:
                    return
                for connection in wait(list(running)):
                    name, process = running.pop(connection)
                    yield name, _receive_result(connection, process)
        finally:
            for _, process in running.values():
                process.kill()
                process.join()


def run_on_dask(jobs: Iterable[Job], scheduler: Any) -> JobResults:
    """Run the jobs on ``scheduler``, an address or a cluster. Dask retries a lost worker's jobs."""
    distributed = import_extra("distributed", "dask")
    with _connect_client(distributed, scheduler) as client:
        job_names = {
            client.submit(_run_dask_task, job, pure=False, priority=-index): job.name
            for index, job in enumerate(jobs)
        }
        for future in distributed.as_completed(list(job_names), loop=client.loop):
            try:
                result = future.result()
            except Exception as error:
                result = f"The Dask task failed: {type(error).__name__}: {error}"
            yield job_names.pop(future), result
            future.release()  # Otherwise the scheduler reruns the job if its worker is lost.


def _connect_client(distributed: Any, scheduler: Any) -> Any:
    is_address = isinstance(scheduler, str) and bool(scheduler)
    if not is_address and not isinstance(scheduler, distributed.deploy.Cluster):
        raise InputError(f"scheduler must be an address or a Dask cluster, got {scheduler!r}.")
    try:
        if (
            is_address
            and scheduler.startswith(("tls://", "wss://"))
            and distributed.Security().get_connection_args("client")["ssl_context"] is None
        ):
            raise ValueError("Dask's configuration has no TLS credentials")
        return distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to the Dask scheduler {scheduler} ({error}). Check that it runs at "
            "that address. If it uses TLS, pass the cluster object (scheduler=cluster), or set "
            "distributed.comm.tls in Dask's configuration."
        ) from None


def _run_dask_task(job: Job) -> Files | str:
    return run_job(job, import_extra("distributed", "dask").get_worker().state.nthreads)


def _run_worker(job: Job, thread_count: int, temporary_root: str, sender: Connection) -> None:
    threading.Thread(target=_exit_with_parent, args=[temporary_root], daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):  # The study was stopped.
        sender.send(run_job(job, thread_count, temporary_root))


def _exit_with_parent(temporary_root: str) -> None:
    """Exit once the parent process has died: after SIGKILL it cannot stop its workers."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(temporary_root, ignore_errors=True)
    os._exit(1)


def _receive_result(receiver: Any, process: BaseProcess) -> Files | str:
    result = None
    with receiver, contextlib.suppress(EOFError, OSError):
        result = receiver.recv()
    process.join()
    return result or f"The worker process died (exit code {process.exitcode}). Check free memory."
