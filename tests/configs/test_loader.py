"""Import restrictions, size limits and errors of gin files."""

import sys
from pathlib import Path

import gin
import pytest

import apple
from apple import InputError


@pytest.fixture
def build_experiment(tmp_path, monkeypatch):
    """Return a function that builds an experiment from a gin file in the working directory."""
    monkeypatch.chdir(tmp_path)

    def build(text, *bindings):
        Path("à moi.gin").write_text(text, encoding="utf-8")
        return apple.load_config("à moi.gin", bindings).experiment()

    return build


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A module on `sys.path` but not on PYTHONPATH, like the working directory's with `-m`."""
    (tmp_path / "plug_in.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ":")
    yield "plug_in"
    sys.modules.pop("plug_in", None)


def test_config_file_cannot_import_module_outside_pythonpath(build_experiment, plugin):
    Path("inner.gin").write_text(f"import {plugin}")
    for operation in (
        lambda: build_experiment(f"import {plugin}"),
        lambda: build_experiment("", "include 'inner.gin'"),
        lambda: apple.Config("include 'inner.gin'").experiment(),  # As a run's config.gin is read.
    ):
        with pytest.raises(InputError, match=f"-p 'import {plugin}'"):
            operation()
    sweep = {f"import {plugin}\nLidar.beams": [90]}
    with pytest.raises(InputError, match="must map each binding"):
        apple.run_study(apple.Config(f"applr/Grid.sweep = {sweep!r}"), "out")
    assert plugin not in sys.modules


@pytest.mark.parametrize("import_source", ["binding", "PYTHONPATH"])
def test_binding_or_pythonpath_permits_import(
    build_experiment, plugin, import_source, monkeypatch, tmp_path
):
    if import_source == "PYTHONPATH":
        monkeypatch.setenv(import_source, str(tmp_path))
    build_experiment(f"import {plugin}", *[f"import {plugin}"] * (import_source == "binding"))
    assert plugin in sys.modules


def format_reference_chain(template, last_line, level_count=30):
    return "\n".join(
        [*(template.format(i, i + 1) for i in range(level_count)), last_line.format(level_count)]
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("from __gin__ import dynamic_registration\nimport os", "not supported"),
        ("import apple.__main__", "would run its code"),
        ("Lidar.beams = @PageServer()", "unknown class 'PageServer'"),
        ("Lidar.beams = @RosFleet()", "unknown class 'RosFleet'"),
        ("Lidar.beams = __import__('os').getpid()", "Cannot parse à moi.gin, line 1"),
        ("A = %B\nB = %A\nLidar.beams = %A", "à moi.gin, line 3: Lidar.beams refers to itself"),
        ("Robot.lidar = @Robot()", "refers to itself"),
        (format_reference_chain("A{0} = [%A{1}, %A{1}]", "A{} = 1", 19), "expands to over"),
        (
            format_reference_chain(
                "a{0}/Mixture.criteria = [" + "@a{1}/Mixture()," * 9 + "]", "", 9
            ),
            "expands to",
        ),
        ("A = " + "[" * 100 + "]" * 100, "nested over"),
        ("A = " + "[" * 5000, "à moi.gin"),
        ("#" * 200_001, "à moi.gin has over 200,000 characters"),
        ("include 'à moi.gin'", "includes itself"),
        ("include 'base.gin'\n" * 101, "over 100 files"),
        (f"Robot.files = {['.'] * 101}", "over 100 files"),
        ("\n\nLidar.beams = " + "9" * 400, "à moi.gin, line 3: Lidar.beams must be a finite"),
        ("Lidar.beams = 90\nLidar.max_range = 3,5", "à moi.gin, line 2"),
        ("Lidar.beams = 90\nLidar.max_range = '3.5'", "à moi.gin, line 2: Lidar.max_range must"),
    ],
    ids=range(18),
)
def test_invalid_config_raises_input_error(build_experiment, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        build_experiment(text)


def test_scoped_reference_may_nest_same_class():
    config = apple.Config().bind(
        "Mixture.criteria = [@inner/Mixture()]",
        "inner/Mixture.criteria = [@Speed()]",
        "Mixture.weights = [2]",
    )
    with config.applied():
        assert config.build("Mixture").criteria[0].criteria == (apple.Speed(),)


def test_loading_a_config_preserves_the_callers_gin_bindings():
    @gin.configurable(module="tests.caller")
    def get_setting(value=0):
        return value

    marker = object()
    gin.bind_parameter("tests.caller.get_setting.value", [1])
    gin.bind_parameter("%caller_macro", marker)
    try:
        apple.load_config("recommended").experiment()
        with pytest.raises(InputError):
            apple.load_config("recommended", ["Lidar.beams = 0"]).experiment()
        assert get_setting() == [1]
        assert gin.query_parameter("%caller_macro") is marker
    finally:
        gin.clear_config()


def test_ambiguous_class_name_lists_the_qualified_names():
    for module in ("first", "second"):
        gin.register(type("Duplicate", (), {}), module=module)
    with (
        pytest.raises(InputError, match=r"(?=.*first\.Duplicate)(?=.*second\.Duplicate)"),
        apple.load_config("recommended", ["AppleLearner.rater = @Duplicate()"]).applied(),
    ):
        pass
