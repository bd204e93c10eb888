"""Importing optional extras, and modules that files name. A file may be untrusted."""

import importlib
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from apple.runtime.checks import InputError


def import_trusted_module(module: str) -> None:
    """Import a module that the user requested directly."""
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"The config cannot import {module}: {error}. Check PYTHONPATH.") from None


def import_module_from_file(module: str) -> None:
    """Import a module that a file names, if it is loaded, in apple, or on ``PYTHONPATH``."""
    if module.startswith("__gin__"):  # Dynamic registration would let a file call any function.
        raise InputError(f"{module} is not supported. Put @gin.register on your classes instead.")
    if module not in sys.modules and not _is_on_pythonpath(module):
        raise InputError(
            f"The config imports {module}, which would run its code. If you trust it, put its "
            f"directory on PYTHONPATH, or add: -p 'import {module}'"
        )
    import_trusted_module(module)


def _is_on_pythonpath(module: str) -> bool:
    package, *submodules = module.split(".")
    directories = [
        str(Path(x).absolute()) for x in os.getenv("PYTHONPATH", "").split(os.pathsep) if x
    ]
    module_spec = PathFinder.find_spec(package, directories)
    # A namespace package has no origin, and any installed module of its name takes precedence.
    return "__main__" not in submodules and (
        package == "apple" or bool(module_spec and module_spec.origin)
    )


def import_extra(module: str, extra: str) -> Any:
    """Return a module of one of the package extras, or raise with the install command."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs an extra ({error}). In the project's directory: pip install '.[{extra}]'"
        ) from None
