"""Reading gin configs strictly: a binding that would be ignored is an error."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import gin
from gin import config_parser

from apple.configs.expansion import BINDINGS_SOURCE, PRESET_DIRECTORY, ConfigExpander, presets
from apple.configs.gin_state import (
    get_bound_value,
    isolate_bindings,
    register_classes,
    translate_gin_errors,
)
from apple.configs.syntax import (
    check_expansion,
    find_imports,
    format_bindings,
    get_binding_key,
    parse_statements,
)
from apple.files import read_text
from apple.imports import import_trusted_module
from apple.parameters import ParameterSpace
from apple.runtime.checks import InputError, format_suggestion


@functools.cache
def get_preset_bounds() -> list[dict[str, tuple[float, float]]]:
    """Return the bounds of the presets, all of which were chosen for the Jackal."""
    bound_values = (load_config(name).literals().get("ParameterSpace.bounds") for name in presets())
    return [(ParameterSpace(x) if x else ParameterSpace()).bounds for x in bound_values]


@attrs.frozen
class Config:
    """The text of a gin configuration with its includes expanded, so that it needs no files."""

    text: str = ""
    own: dict[str, str] = attrs.field(factory=dict)
    """The source location of each key that the user bound. Each must have an effect."""

    def bind(self, *bindings: str) -> Config:
        """Return this config with more bindings, which override its own.

        They are trusted as the user's direct input, so an ``import`` among them runs at once.
        """
        new_text = "\n".join(binding.strip() for binding in bindings)
        text, locations = ConfigExpander().expand_text(
            new_text, BINDINGS_SOURCE, user_keys=self.own, is_user_text=True
        )
        for statement in find_imports(new_text):
            import_trusted_module(statement.module)
        return Config(f"{self.text}\n{text}", self.own | locations)

    def with_defaults(self, values: Mapping[str, Any]) -> Config:
        """Return this config with :meth:`literals` for the keys that it does not bind."""
        return Config(f"{format_bindings(values)}\n{self.text}", self.own)

    def with_overrides(self, values: Mapping[str, Any]) -> Config:
        """Return this config with :meth:`literals` that override its own."""
        return Config(f"{self.text}\n{format_bindings(values)}", self.own)

    def imports(self) -> list[str]:
        """Return its ``import`` lines."""
        return [statement.format() for statement in find_imports(self.text)]

    def values(self) -> dict[str, str]:
        """Return the value of each key, such as ``Lidar.beams``, as gin text."""
        return {key: repr(value) for key, value in self.literals().items()}

    def literals(self) -> dict[str, Any]:
        """Return the value of each key as plain data, whose ``repr`` is its gin text."""
        bindings = {
            get_binding_key(statement): statement.value
            for statement in parse_statements(self.text, "the config")
            if isinstance(statement, config_parser.BindingStatement)
        }
        with self._add_error_locations():
            check_expansion(bindings)
        return bindings

    @contextlib.contextmanager
    def applied(self, defaults: Mapping[str, Any] = frozendict()) -> Iterator[None]:
        """Make this gin's global configuration within the block, in which objects are built.

        Afterwards the caller's gin bindings are restored, and it is an error if one of the user's
        own bindings was not used. ``defaults`` are Python objects for keys that it does not bind.
        """
        base = read_text(PRESET_DIRECTORY / "base.gin")
        # gin itself must see no include, or it would read a file that was not checked.
        text, _ = ConfigExpander().expand_text(self.text, "the config")
        Config(f"{base}\n{text}", self.own).literals()
        with isolate_bindings(), self._add_error_locations():
            with translate_gin_errors():
                register_classes(f"{base}\n{text}")
                gin.parse_config(base)
                for key, value in defaults.items():
                    gin.bind_parameter(key, value)
                gin.parse_config(text)
                yield
            used = Config(gin.operative_config_str()).values()
            for key in (key for key in self.own if key not in used):
                raise InputError(
                    f"The binding of {key} has no effect: nothing here uses that scope, macro "
                    f"or class, or the value is set for it. "
                    + format_suggestion(key, used, "Remove it.")
                )

    @staticmethod
    def build(name: str) -> Any:
        """Within :meth:`applied`, build a class with its bindings."""
        return gin.get_configurable(name)()

    @staticmethod
    def operative() -> Config:
        """Within :meth:`applied`, return every value used so far, defaults included."""
        text = gin.operative_config_str(max_line_length=100)
        # gin writes dicts sorted, but their order is that of a policy's columns or sets.
        dict_keys = (key for key, value in Config(text).values().items() if value.startswith("{"))
        ordered = format_bindings({key: get_bound_value(key) for key in dict_keys})
        suffix = f"\n# The dicts again, in their own order:\n{ordered}\n" if ordered else ""
        return Config(text + suffix)

    def experiment(self, defaults: Mapping[str, Any] = frozendict()) -> Any:
        """Return the :class:`~apple.Experiment` that this describes. See :meth:`applied`."""
        with self.applied(defaults):
            return self.build("Experiment")

    @contextlib.contextmanager
    def _add_error_locations(self) -> Iterator[None]:
        """Prefix an error about a key with the file and line that bind it."""
        try:
            yield
        except InputError as error:
            keys = (word for word in re.findall(r"[\w/.]*\w", str(error)) if word in self.own)
            location = self.own.get(next(keys, ""))
            raise InputError(f"{location}: {error}" if location else str(error)) from None


def load_config(source: str | Path, bindings: Sequence[str] = ()) -> Config:
    """Read a preset, by name, or a gin file; then add ``bindings``."""
    path = Path(source).expanduser()
    if str(source) in presets():
        text, _ = ConfigExpander().expand_file(PRESET_DIRECTORY / f"{source}.gin")
        return Config(text).bind(*bindings)
    if not path.is_file():
        raise InputError(
            f"{str(source)!r} is neither a preset nor a file. "
            + format_suggestion(path.stem, presets())
        )
    return Config(*ConfigExpander().expand_file(path)).bind(*bindings)
