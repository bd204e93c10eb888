"""The progress bar."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

_PRINT_INTERVAL_SECONDS = 30


@contextlib.contextmanager
def show_progress_bar(
    title: str, total: int, is_enabled: bool, initial_count: int = 0
) -> Iterator[Callable[[int], None]]:
    """Yield a function that sets the completed count. Outside a terminal, print periodically."""
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left:"),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    last_print_time = time.monotonic()
    with progress.Progress(
        *columns, console=console, disable=not is_enabled, refresh_per_second=2
    ) as bar:
        task = bar.add_task(title, total=total, completed=initial_count)

        def update_progress(completed: int) -> None:
            nonlocal last_print_time
            bar.update(task, completed=completed)
            if (
                is_enabled
                and not console.is_terminal
                and time.monotonic() - last_print_time > _PRINT_INTERVAL_SECONDS
            ):
                console.print(bar.get_renderable())
                last_print_time = time.monotonic()

        yield update_progress
