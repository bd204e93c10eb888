"""The ``apple`` command. Its modules import lazily, so ``--help`` loads no torch or Numba."""

import io
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from apple import __version__
from apple.cli.demo import run_demo_command
from apple.cli.directories import remove_empty_directories
from apple.cli.evaluate import run_evaluate_command
from apple.cli.ros import deploy, export, ros_sim
from apple.cli.study import run_study_command
from apple.cli.teach import run_ratings_command, run_teach_command
from apple.cli.train import run_train_command
from apple.runtime.checks import InputError
from apple.runtime.process import log_to_stderr

logger = logging.getLogger(__name__)
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(run_demo_command)
app.command("train")(run_train_command)
app.command("evaluate")(run_evaluate_command)
app.command("study")(run_study_command)
app.command("teach")(run_teach_command)
app.command("ratings")(run_ratings_command)
app.command()(export)
for _command in (deploy, ros_sim):  # roslaunch adds arguments such as __name:=apple.
    app.command(context_settings={"allow_extra_args": True})(_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Teach a navigation planner to choose its own parameters from good job / bad job."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Invalid input or an unusable file exits with a one-line error message."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # A path need not be UTF-8.
    try:
        with log_to_stderr(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: logger.warning("%s", message)
            app(arguments, prog_name="apple")
    except InputError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: Out of memory. Use fewer robots, or smaller networks, buffers or maps.")
    except OSError as error:
        sys.exit(
            f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}."
        )
    finally:
        remove_empty_directories()


def train_script(preset: str) -> None:
    """Run ``apple train`` on a script's arguments, with ``preset`` unless they name a config."""
    arguments = sys.argv[1:]
    has_config = bool(arguments) and not arguments[0].startswith("-")
    main(["train", *([] if has_config else [preset]), *arguments])
