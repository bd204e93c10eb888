"""The disk cache of compiled kernels.

Numba's own cache ignores edits to the kernels that a kernel calls, requires a writable directory
even to load, and executes a corrupt file. This one stores a checksummed file per signature.
"""

import functools
import hashlib
import inspect
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize

from apple.files import write_atomically

logger = logging.getLogger(__name__)

_SOURCE_PATTERNS = (
    "kernels/**/*.py",
    "planners/**/*.py",
    "sim/**/*.py",
    "records.py",  # Kernels inline its constants.
)
_CHECKSUM_SIZE = hashlib.sha256().digest_size


@functools.cache
def _hash_kernel_sources() -> str:
    package_directory = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for pattern in _SOURCE_PATTERNS:
        for path in sorted(package_directory.glob(pattern)):
            if not path.name.startswith("."):  # An editor's lock file can be a dangling link.
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


class KernelCache(caching.NullCache):
    """The cache of one entry kernel. A missing, corrupt or unwritable file is a cache miss."""

    def __init__(self, function: Callable[..., Any]) -> None:
        root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("apple-nav")
        # Sources are hashed at import, since they can be edited before the first call.
        self._directory = Path(root, "kernels", _hash_kernel_sources())
        self._source = Path(inspect.getfile(function)).read_bytes()
        self._name = function.__qualname__

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the compilation result for ``signature``, or ``None`` on a cache miss."""
        target_context.refresh()
        try:
            data = self._get_path(signature, target_context.codegen()).read_bytes()
        except OSError:
            return None
        payload = data[_CHECKSUM_SIZE:]
        if hashlib.sha256(payload).digest() != data[:_CHECKSUM_SIZE]:
            return None
        return compiler.CompileResult._rebuild(target_context, *serialize.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store the compilation ``result`` for ``signature``."""
        if result.library.has_dynamic_globals:  # Its code contains this process's addresses.
            return
        payload = serialize.dumps(result._reduce())
        try:
            with write_atomically(self._get_path(signature, result.codegen)) as temporary_path:
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
        except OSError as error:
            logger.warning(
                "Cannot cache the kernel %s in %s (%s), so every start compiles it. "
                "Set NUMBA_CACHE_DIR to a writable directory.",
                self._name,
                self._directory,
                error.strerror,
            )

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        key = (
            self._source,
            str(signature),
            codegen.magic_tuple(),  # The target triple, CPU model and CPU features.
            numba.__version__,
            numba.config.BOUNDSCHECK,
            sys.implementation.cache_tag,
            sys.abiflags,
        )
        return (
            self._directory / f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
        )
