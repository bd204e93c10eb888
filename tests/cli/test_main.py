"""Log output and imports of the `apple` command."""

import logging
import subprocess
import sys
import warnings

import apple.cli


def test_library_messages_are_printed_once_per_command(cli, monkeypatch):
    def log_messages(*arguments, **options):
        logger = logging.getLogger("apple.methods.example")
        logger.debug("Detail.")
        logger.info("Notice %d.", 1)
        logger.warning("Caveat.")
        with warnings.catch_warnings(action="always"):
            warnings.warn("100% slip.", stacklevel=1)
        sys.exit(0)

    monkeypatch.setattr(apple.cli, "app", log_messages)
    package_logger = logging.getLogger("apple")
    original_state = (package_logger.level, list(package_logger.handlers))
    for _ in range(2):
        assert cli() == (0, "Notice 1.\nWarning: Caveat.\nWarning: 100% slip.\n")
    assert (package_logger.level, package_logger.handlers) == original_state


def test_help_imports_no_heavy_library():
    script = """
import contextlib, sys
from apple.cli import app, main
for command in [[], *([x.name or x.callback.__name__] for x in app.registered_commands)]:
    with contextlib.suppress(SystemExit):
        main([*(name.replace("_", "-") for name in command), "--help"])
print(sorted({"torch", "numba", "scipy", "gin", "aiohttp"} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Usage: apple teach" in output
    assert output.splitlines()[-1] == "[]"
