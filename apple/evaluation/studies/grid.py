"""Expands a study's gin file into one config per cell."""

import hashlib
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from apple.configs.loader import Config, load_config
from apple.fields import check_instance, check_names, define_field, define_integer
from apple.runtime.checks import InputError, check_choice, check_integer
from apple.worlds.splits import SPLITS

CONTROLS = ("default", "random")
MAX_CELLS = 10_000


def _check_sweep(name: str, value: Any) -> dict[str, dict[str, Any]]:
    """Return each key's values by their labels."""
    if not isinstance(value, Mapping) or not all(
        re.fullmatch(r"[\w./]+", str(key)) and isinstance(x, list | tuple | Mapping) and x
        for key, x in value.items()
    ):
        raise InputError(
            f"{name} must map each binding to a list of values, as in "
            f"{{'FeedbackDiscretizer.levels': [2, 3]}}, got {value!r}."
        )
    sweep = {}
    for key, values in value.items():
        pairs = values.items() if isinstance(values, Mapping) else [(x, x) for x in values]
        sweep[key] = {_format_label(label): x for label, x in pairs}
        if len(sweep[key]) < len(values):
            raise InputError(f"{name} has a duplicate value for {key}: {values!r}. Remove it.")
    return sweep


def _format_label(value: Any) -> str:
    is_integer = isinstance(value, float) and value.is_integer()
    return str(int(value) if is_integer else value).lstrip("@").removesuffix("()")


@attrs.frozen(kw_only=True)
class Study:
    """How every cell of a study is evaluated and compared."""

    split: str = define_field(lambda name, x: check_choice(name, x, SPLITS), "test")
    """The worlds to evaluate on. Cells train on ``Experiment.split``."""
    runs: int = define_integer(20, 1, 100_000)
    """Episodes per cell and world."""
    seed: int = define_integer(0, 0, 2**32)
    """Seeds the evaluation, so that all cells get the same start poses."""
    controls: tuple[str, ...] = define_field(check_names, CONTROLS)
    """Which of ``default`` and ``random`` are evaluated, once each."""
    baselines: tuple[str, ...] = define_field(
        check_names, attrs.Factory(lambda self: self.controls, takes_self=True)
    )
    """The variants that each cell is compared with, world by world; by default, the controls."""


@attrs.frozen(kw_only=True)
class Grid:
    """A group of cells: one config, every combination of some values, and a number of seeds."""

    config: str = define_field(lambda name, x: check_instance(name, x, str))
    """A preset, a gin file, ``default`` or ``random``; by default, the group's name."""
    sweep: dict[str, dict[str, Any]] = define_field(_check_sweep, attrs.Factory(dict))
    """For each binding, a list of its values, or a dict of them by label."""
    seeds: int = define_integer(1, 1, 1000)
    """The number of seeds, counting up from ``Experiment.seed``."""

    @property
    def cell_count(self) -> int:
        """The number of its cells."""
        return math.prod(map(len, self.sweep.values())) * self.seeds


@attrs.frozen(kw_only=True)
class Cell:
    """One policy of a study: a method, with one value for each swept binding, and one seed."""

    method: str
    swept: dict[str, str]
    """The label of each swept binding's value."""
    seed: int
    config: Config
    """All its bindings but the seed."""
    control: str | None
    """``default`` or ``random``, for a cell that learns nothing."""
    sources: dict[str, str]
    """Maps each study binding that applies to this cell to its key without the group's scope."""

    @property
    def settings(self) -> str:
        """The swept values, as in ``levels=3``."""
        names = [key.split(".")[-1] for key in self.swept]
        names = names if len(set(names)) == len(names) else list(self.swept)
        return " ".join(f"{name}={x}" for name, x in zip(names, self.swept.values(), strict=True))

    @property
    def variant(self) -> str:
        """The method and settings, which its seeds share: ``discrete levels=3``."""
        return f"{self.method} {self.settings}".strip()

    @property
    def name(self) -> str:
        """The name of its directory: ``discrete-levels=3-seed0``."""
        name = self.variant.replace(" ", "-")
        if not re.fullmatch(r"[\w.=+-]{1,100}", name, re.ASCII):
            digest = hashlib.sha256(self.variant.encode()).hexdigest()[:8]
            name = re.sub(r"[^\w.=+-]+", "_", name, flags=re.ASCII)[:60] + f"-{digest}"
        return name if self.control else f"{name}-seed{self.seed}"


def read_study(config: Config) -> tuple[Study, list[Cell]]:
    """Return the study that a config describes, and its cells: controls first, then by seed.

    A scope that has a ``Grid`` binding is a group. As in gin, it inherits the bindings of its
    enclosing scopes. The outermost scope is the method's name.
    """
    bindings = config.literals()
    study: Study = _create_settings(
        Study, {k: x for k, x in bindings.items() if k.startswith("Study.")}
    )
    groups = list(dict.fromkeys(key.split("/Grid.")[0] for key in bindings if "/Grid." in key))
    if not groups:
        raise InputError(
            "The config describes no study. Add a group, as in: mine/Grid.config = 'paper_discrete'"
        )
    controls = [check_choice("control", name, CONTROLS) for name in study.controls]
    groups = list(dict.fromkeys([*controls, *groups]))
    cells: dict[str, Cell] = {}
    grids = {group: _read_grid(group, groups, bindings) for group in groups}
    cell_count = sum(grid.cell_count for grid, _ in grids.values())
    if cell_count > MAX_CELLS:
        raise InputError(
            f"The study has {cell_count:,} cells; the limit is {MAX_CELLS:,}. "
            "Reduce Grid.sweep or Grid.seeds."
        )
    for cell in (x for group in groups for x in _expand_grid(group, *grids[group], config)):
        existing = cells.setdefault(cell.name, cell)
        if existing is not cell and existing.config.literals() != cell.config.literals():
            raise InputError(
                f"Two groups define the cell {cell.name} with different bindings. Rename one group."
            )
        existing.sources.update(cell.sources)
    for name in study.baselines:
        check_choice("baseline", name, dict.fromkeys(cell.variant for cell in cells.values()))
    return study, sorted(cells.values(), key=lambda cell: (not cell.control, cell.seed))


def _read_grid(
    group: str, groups: list[str], bindings: Mapping[str, Any]
) -> tuple[Grid, dict[str, str]]:
    """Return a group's grid, and its other keys in the form of :func:`_resolve_scoped_keys`."""
    method = group.split("/")[0]
    sources = _resolve_scoped_keys(group, groups, bindings)
    settings = {
        key: bindings[source]
        for source, key in sources.items()
        if key.startswith("Grid.") and (source != key or method not in CONTROLS)
    }
    grid: Grid = _create_settings(Grid, {"Grid.config": method} | settings)
    return grid, {source: key for source, key in sources.items() if not is_study_key(key)}


def _expand_grid(group: str, grid: Grid, sources: dict[str, str], config: Config) -> Iterator[Cell]:
    bindings = config.literals()
    method = group.split("/")[0]
    control = grid.config if grid.config in CONTROLS else None
    base_config = Config() if control else load_config(grid.config)
    lines = [base_config.text, *config.imports()]
    lines += [f"{key} = {bindings[source]!r}" for source, key in sources.items()]
    # Study bindings are excluded from `own`, since a binding may apply to only some of the cells.
    group_config = Config("\n".join(lines), base_config.own)
    for labels in itertools.product(*grid.sweep.values()):
        swept = dict(zip(grid.sweep, labels, strict=True))
        cell_config = group_config.bind(
            *(f"{key} = {grid.sweep[key][x]!r}" for key, x in swept.items())
        )
        first_seed = check_integer(
            "Experiment.seed", cell_config.literals().get("Experiment.seed", 0)
        )
        for seed in [0] if control else range(first_seed, first_seed + grid.seeds):
            yield Cell(
                method=method,
                swept=swept,
                seed=seed,
                config=cell_config,
                control=control,
                sources=dict(sources),
            )


def is_study_key(key: str) -> bool:
    """Return whether a key describes the study itself, and so is no binding of a cell."""
    return key.startswith("Study.") or key.split("/")[-1].startswith("Grid.")


def _resolve_scoped_keys(
    group: str, groups: list[str], bindings: Mapping[str, Any]
) -> dict[str, str]:
    """Map each key that applies to ``group`` to its unscoped form, lowest precedence first."""
    scopes = {"", *(f"{scope}/" for name in groups for scope in (name, name.split("/")[0]))}
    key_scopes = {key: max(filter(key.startswith, scopes), key=len) for key in bindings}
    keys = [key for key, scope in key_scopes.items() if f"{group}/".startswith(scope)]
    keys.sort(key=lambda key: len(key_scopes[key]))
    return {key: key.removeprefix(key_scopes[key]) for key in keys}


def _create_settings(settings_class: type, bindings: Mapping[str, Any]) -> Any:
    fields = attrs.fields_dict(settings_class)
    description = f"setting of {settings_class.__name__}"
    return settings_class(
        **{check_choice(description, key.split(".")[1], fields): x for key, x in bindings.items()}
    )
