"""Sphinx directives that write the reference of commands and presets from the package itself."""

import inspect
import re
from pathlib import Path
from typing import Any

import typer
from pygments.lexers.python import PythonLexer
from sphinx.util.docutils import SphinxDirective

import apple
from apple.cli import app

PACKAGE_DIRECTORY = Path(apple.__file__).parent


def escape_table_cell(text: str) -> str:
    """Return plain text as the Markdown of one table cell."""
    text = re.sub(r"([|*_<\[$])", r"\\\1", " ".join(text.split()))
    return re.sub(r"(?<![\w`-])--[a-z-]+", r"`\g<0>`", text)


class CommandsDirective(SphinxDirective):
    """A section for each command, with its ``--help`` text."""

    def run(self) -> list[Any]:
        """Return the sections."""
        lines = []
        for name, command in typer.main.get_command(app).commands.items():
            context = typer.Context(command, info_name=name)
            usage = " ".join(["apple", name, *command.collect_usage_pieces(context)])
            lines += [f"## apple {name}", inspect.cleandoc(command.help), f"```text\n{usage}\n```"]
            records = filter(None, (option.get_help_record(context) for option in command.params))
            cells = [
                (re.sub(r" <\w+>", "", x).replace("|", r"\|"), escape_table_cell(help_text))
                for x, help_text in records
            ]
            rows = "\n".join(f"| `{option_usage}` | {text} |" for option_usage, text in cells)
            lines.append(f"| Argument | Meaning |\n|---|---|\n{rows}")
        for path in (PACKAGE_DIRECTORY / "cli").glob("*.py"):
            self.env.note_dependency(path)
        return self.parse_text_to_nodes("\n\n".join(lines), allow_section_headings=True)


class PresetsDirective(SphinxDirective):
    """A section for each gin file of the package."""

    def run(self) -> list[Any]:
        """Return the sections."""
        lines = []
        for name in [*apple.presets(), "base"]:
            path = PACKAGE_DIRECTORY / "configs" / f"{name}.gin"
            self.env.note_dependency(path)
            lines += [f"## {name}", f"```gin\n{path.read_text(encoding='utf-8')}```"]
        return self.parse_text_to_nodes("\n\n".join(lines), allow_section_headings=True)


def setup(sphinx: Any) -> None:
    """Register the directives, and highlight gin with the Python lexer."""
    sphinx.add_directive("apple-commands", CommandsDirective)
    sphinx.add_directive("apple-presets", PresetsDirective)
    sphinx.add_lexer("gin", PythonLexer)
