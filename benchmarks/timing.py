"""Timing functions shared by the benchmarks."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence


def measure_median_seconds(operation: Callable[[], object], repeat_count: int) -> float:
    """Return the median wall time of ``operation``, after one call to warm up."""
    operation()
    return statistics.median(measure_seconds(operation)[0] for _ in range(repeat_count))


def measure_seconds(operation: Callable[[], object]) -> tuple[float, float]:
    """Return the wall and CPU seconds of one call."""
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    operation()
    return time.perf_counter() - wall_start, time.process_time() - cpu_start


def run_python(arguments: Sequence[object]) -> dict[str, float]:
    """Run Python in an empty directory; return its wall and CPU seconds."""
    with tempfile.TemporaryDirectory() as working_directory, tempfile.TemporaryFile("w+") as output:
        start_time = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=working_directory, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            output.seek(0)
            raise RuntimeError(f"{command} failed:\n{output.read()}")
    wall_seconds = time.perf_counter() - start_time
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return {"wall_s": wall_seconds, "cpu_s": cpu_seconds}
