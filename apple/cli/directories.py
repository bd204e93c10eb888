"""Output directories, each exclusive to one running command."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

lazy import filelock

from apple.runtime.checks import InputError
lazy from apple.files import check_writable

_created_directories: list[Path] = []


def create_unused_directory(name: str) -> Path:
    """Create and return the first of ``runs/name``, ``runs/name-2``, ... that does not exist."""
    candidates = (Path("runs", f"{name}-{i}" if i > 1 else name) for i in itertools.count(1))
    return next(directory for directory in candidates if _create_directory(directory))


@contextlib.contextmanager
def reserve_outputs(directory: Path, file_names: Sequence[str]) -> Iterator[None]:
    """Lock ``directory`` for writing ``file_names``, none of which may exist."""
    check_writable(directory)
    _create_directory(directory)
    lock_path = directory / ".outputs.lock"
    try:
        lock = filelock.FileLock(lock_path).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process writes to {directory}. Choose another --out.") from None
    with lock:
        try:
            for name in file_names:
                if (directory / name).exists():
                    raise InputError(
                        f"{directory} already contains {name}. Choose another --out, or delete it."
                    )
            yield
        finally:
            lock_path.unlink(missing_ok=True)


def remove_empty_directories() -> None:
    """Remove the directories that this module created and that received no file."""
    while _created_directories:
        with contextlib.suppress(OSError):
            _created_directories.pop().rmdir()


def _create_directory(directory: Path) -> bool:
    """Create ``directory`` atomically, and return whether this call did."""
    missing_parents = [path for path in directory.absolute().parents if not path.exists()]
    try:
        directory.mkdir(parents=True)
    except FileExistsError as error:
        if Path(error.filename) != directory:
            raise
        return False
    _created_directories.extend([*reversed(missing_parents), directory.absolute()])
    return True
