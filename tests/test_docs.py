"""The manual's examples run, and its commands, names and limits match the code."""

import ast
import importlib
import inspect
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest
import typer

import apple
from apple.cli import app
from apple.evaluation.studies import grid

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
CODE_BLOCK = re.compile(
    r"^(% needs: [^\n]*\n+)? *```([^\n]*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL
)
COMMANDS = typer.main.get_command(app).commands
SHELL_LANGUAGES = ("sh", "bash", "console")
EXECUTED_PAGES = "first-run your-robot training extending studies robot"
"""The pages whose commands `make examples` runs, in order."""


def find_code_blocks(page, *languages, runnable=False):
    return [
        textwrap.dedent(code)
        for requirement, language, code in CODE_BLOCK.findall(PAGES[page])
        if language in languages and not (runnable and requirement)
    ]


def parse_commands(code):
    """Return the arguments of each `apple` command in a block."""
    lines = re.findall(r"^(?:\$ )?apple (\w.*)", code.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def check_gin(text):
    for key, value in apple.Config().bind(text).values().items():
        class_name, _, argument = key.split("/")[-1].partition(".")
        if argument:
            configurable = getattr(grid if class_name in ("Grid", "Study") else apple, class_name)
            assert argument in inspect.signature(configurable).parameters, key
        for name in re.findall(r"@(?:\w+/)*(\w+)", value):
            assert name in apple.__all__ or any(f"class {name}" in x for x in PAGES.values())


@pytest.fixture
def page_directory(page, tmp_path, monkeypatch):
    """Change to a directory with a file for each code block that begins with `# name.gin`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for code in find_code_blocks(page, "gin", "python", "yaml"):
        if name := re.match(r"# (\w+\.\w+)\n", code):
            Path(name[1]).write_text(code, encoding="utf-8")


@pytest.mark.parametrize("page", [x for x in PAGES if find_code_blocks(x, "python", runnable=True)])
def test_python_examples_run(page, page_directory):
    examples = "\n".join(x for x in find_code_blocks(page, "python", runnable=True) if x[0] != "#")
    namespace = {}
    # Fewer signals and runs keep this quick.
    exec(
        re.sub(r"runs=\d+", "runs=1", re.sub(r"signals=[\d_]+", "signals=64", examples)), namespace
    )
    assert "learner" not in namespace or namespace["learner"].signals == 64


@pytest.mark.parametrize("page", PAGES)
def test_page_references_resolve(page, page_directory):
    for code in find_code_blocks(page, "python"):
        ast.parse(code)
        assert set(re.findall(r"\bapple\.(\w+)", code)) <= set(apple.__all__)
    for code in find_code_blocks(page, "gin"):
        check_gin(re.sub(r"^(import |Robot.files).*", "", code, flags=re.MULTILINE))
    for name, *arguments in parse_commands("\n".join(find_code_blocks(page, *SHELL_LANGUAGES))):
        parameters = COMMANDS[name].make_context(name, arguments).params
        check_gin("\n".join(parameters.get("bindings") or ()))
        config = parameters.get("config")
        assert not config or config in apple.presets() or re.search(r"\.gin$|/", config), config
    prose = CODE_BLOCK.sub("", PAGES[page])
    for name, argument_text in re.findall(r"`apple ([a-z][\w-]*)([^`]*)`", prose):
        known_options = {
            flag for x in COMMANDS[name].params for flag in (*x.opts, *x.secondary_opts)
        }
        assert set(re.findall(r"--[a-z-]+", argument_text)) <= known_options, (
            f"apple {name}{argument_text}"
        )
    for name in re.findall(r"\b(?:benchmarks|experiments)/[\w/]+\.(?:py|gin)", PAGES[page]):
        assert (ROOT / name).exists()
    for link in re.findall(r"\]\((?!http)([^)#]+)", prose):
        assert (ROOT / page).parent.joinpath(link).exists()


@pytest.mark.examples
@pytest.mark.parametrize("page", [f"docs/{x}.md" for x in EXECUTED_PAGES.split()])
def test_shell_examples_run(page, page_directory, cli, request):
    if "--robot params" in PAGES[page]:
        turtlebot_directory = request.getfixturevalue("shared") / "user_files" / "turtlebot3"
        shutil.copytree(turtlebot_directory, "params", ignore=shutil.ignore_patterns("map.*"))
        for name in ("map.yaml", "map.pgm"):
            shutil.copyfile(turtlebot_directory / name, name)
    reduced_options = {
        "train": ["--signals", 64],
        "evaluate": ["--runs", 1, "-p", "Rules.time_limit = 3"],
    }
    reduced_options["study"] = ["--signals", 512, *reduced_options["evaluate"], "--jobs", 1]
    page_commands = parse_commands(
        "\n".join(find_code_blocks(page, *SHELL_LANGUAGES, runnable=True))
    )
    assert page_commands
    for name, *arguments in page_commands:
        options = reduced_options.get(name, ())
        if name == "train" and arguments[0] in ("tune", "best_fixed"):  # One whole generation.
            options = ["--signals", 1500, "-p", "BestFixedLearner.population = 4"]
            options += ["-p", "BestFixedLearner.worlds = 1"]
        exit_code, output = cli(name, *arguments, *options)
        assert exit_code == 0, output


def test_every_public_name_and_preset_is_documented():
    entries = re.findall(r"^\.\. auto\w+:: [\w.]*\.(\w+)", "\n".join(PAGES.values()), re.MULTILINE)
    assert set(apple.__all__) - set(entries) == set()
    assert len(entries) == len(set(entries))
    assert [name for name in apple.presets() if f"`{name}`" not in PAGES["docs/presets.md"]] == []


def test_readme_links_every_page():
    linked_pages = {"docs/index.md", *re.findall(r"\]\((docs/[\w-]+\.md)", PAGES["README.md"])}
    assert {page for page in PAGES if page.startswith("docs/")} == linked_pages


def test_every_max_constant_is_documented():
    documented_numbers = re.findall(r"\d[\d,]*\d|\d", PAGES["docs/limits.md"])
    for path in ROOT.glob("apple/**/*.py"):
        if re.search(r"^MAX_", path.read_text(encoding="utf-8"), re.MULTILINE):
            module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            for name, value in vars(module).items():
                is_limit = name.startswith("MAX_") and name != "MAX_SQUARED_DISTANCE"  # A sentinel.
                assert not is_limit or f"{value:,.0f}" in documented_numbers, name
