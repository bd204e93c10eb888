"""Files stored by release 0.1.0, and the import paths that its manual documents, keep working."""

import contextlib
import json
import os
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import apple
from apple.evaluation.studies.table import read_table
from apple.files import read_csv
from apple.runtime.standalone import ExportedPolicy
from tests.teach.conftest import Client

RUN_NAMES = ["recommended", "paper_discrete", "tune", "teach"]
SHORT_EVALUATION = ["--runs", 1, "--split", "test", "-p", "Rules.time_limit = 2"]


@pytest.fixture
def samples(shared, tmp_path):
    """A writable copy of the stored samples."""
    directory = tmp_path / "format_v1"
    shutil.copytree(shared / "format_v1", directory)
    subprocess.run(["chmod", "-R", "u+w", directory], check=True)
    return directory


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_expected_outputs(policy, samples, name):
    expected = json.loads((samples / "expected_outputs.json").read_text())[name]
    states = np.random.default_rng(0).uniform(-0.5, 0.5, (4, expected["feature_count"]))
    assert list(policy.space.names) == expected["names"]
    np.testing.assert_allclose(
        policy.select(states.astype(np.float32)), expected["values"], rtol=1e-5, atol=1e-6
    )


def test_documented_import_paths_resolve(shared):
    paths = json.loads((shared / "format_v1" / "public_names.json").read_text())
    assert len(paths) == 205
    for path in {*paths, *(f"apple.{name}" for name in apple.__all__)}:
        module_name, _, name = path.rpartition(".")
        assert callable(pkgutil.resolve_name(f"{module_name}:{name}")), path


@pytest.mark.parametrize("name", [*RUN_NAMES, "study/cells/recommended-seed0"])
def test_stored_policy_gives_expected_outputs(samples, name):
    assert_expected_outputs(apple.load_policy(samples / name), samples, name)


@pytest.mark.parametrize("name", [*RUN_NAMES, "tune/parameters.yaml"])
def test_stored_policy_is_evaluated(samples, cli, name):
    exit_code, output = cli("evaluate", samples / name, *SHORT_EVALUATION, "--out", "evaluation")
    assert exit_code == 0, output
    results = apple.Results.read_csv("evaluation/episodes.csv")
    assert len(results.column(results.policies[-1], "outcome")) == 50


@pytest.mark.parametrize("name", RUN_NAMES)
def test_stored_policy_is_exported(samples, cli, name):
    exit_code, output = cli("export", samples / name, "--out", "exported")
    assert exit_code == 0, output
    assert_expected_outputs(ExportedPolicy(Path("exported")), samples, name)


@pytest.mark.parametrize(
    ("name", "signal_count"), [("recommended", 288), ("paper_discrete", 96), ("tune", 664)]
)
def test_stored_run_resumes_with_larger_budget(samples, cli, name, signal_count):
    run = apple.Run(samples / name)
    stored_metrics = run.read_metrics()
    arguments = ["--out", samples / name, "--resume", "--signals", signal_count]
    exit_code, output = cli("train", name, *arguments)
    assert exit_code == 0, output
    metrics = run.read_metrics()
    assert metrics[-1]["signals"] >= signal_count
    for stored_row, row in zip(stored_metrics, metrics, strict=False):
        assert stored_row.items() <= row.items()


def test_stored_session_resumes(samples, spawn, cli):
    arguments = ["--out", samples / "teach", "--resume", "--signals", 28, "--speed", 10]
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(spawn("teach", *arguments))
        stack.callback(process.kill)
        url = next((line for line in process.stdout if line.startswith("http")), None)
        assert url, process.stderr.read()
        stack.enter_context(contextlib.closing(Client(url.strip()))).start()
        assert any(line.startswith("Taught") for line in process.stdout), process.stderr.read()
    assert apple.Run(samples / "teach").read_metrics()[-1]["signals"] == 28
    assert cli("ratings", samples / "teach")[0] == 0
    expected_rows = read_csv(samples / "expected_ratings.csv")
    rows = read_csv(Path("ratings.csv"))
    assert len(rows) > len(expected_rows)
    assert rows[: len(expected_rows)] == expected_rows


def test_stored_ratings_are_exported(samples, cli):
    exit_code, output = cli("ratings", samples / "teach")
    assert exit_code == 0, output
    assert read_csv(Path("ratings.csv")) == read_csv(samples / "expected_ratings.csv")


def test_stored_log_trains_a_policy(samples, cli):
    exit_code, output = cli("train", "--from-log", samples / "teach", "--out", "offline")
    assert exit_code == 0, output
    stored_policy = apple.load_policy(samples / "teach")
    assert apple.load_policy("offline").space == stored_policy.space


def test_stored_study_has_both_cells_finished(samples, cli):
    stored_cells = read_files(samples / "study" / "cells")
    stored_rows = read_table(samples / "study" / "results.csv")
    exit_code, output = cli("study", samples / "study.gin", "--out", samples / "study")
    assert exit_code == 0, output
    assert "2 cells: 2 finished, 0 to run" in output
    assert read_files(samples / "study" / "cells") == stored_cells
    rows = read_table(samples / "study" / "results.csv")
    np.testing.assert_equal(rows, stored_rows)


def test_stored_demonstration_loads(samples):
    (demonstration,) = apple.load_demonstrations(samples / "demonstrations")
    stored_arrays = safetensors.numpy.load_file(samples / "demonstrations" / "1.safetensors")
    assert len(demonstration.times) == 12
    for name, expected in stored_arrays.items():
        np.testing.assert_array_equal(getattr(demonstration, name), expected)


def test_type_checker_sees_signatures_outside_the_checkout(tmp_path):
    (tmp_path / "script.py").write_text(
        "import apple\nfrom apple.methods import train\n"
        "reveal_type(apple.evaluate)\nreveal_type(train)\n"
    )
    # Analysing torch takes a minute, and these signatures do not use it.
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-torch.*,numba.*]\nfollow_imports = skip\n")
    process = subprocess.run(
        [sys.executable, "-m", "mypy", "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(apple.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    evaluate_type, train_type, _ = process.stdout.splitlines()
    assert "def (policies: " in evaluate_type and evaluate_type.endswith('.Results"')
    assert "def (learner: " in train_type


@pytest.mark.parametrize("name", ["pretrained", *RUN_NAMES, "tune/parameters.yaml"])
def test_loading_a_policy_imports_neither_numba_nor_torch(samples, name):
    script = (
        "import sys, apple; apple.load_policy(sys.argv[1]); "
        "print(sorted({'numba', 'torch'} & set(sys.modules)))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, name],
        cwd=samples,
        env=os.environ | {"PYTHONPATH": str(Path(apple.__file__).parents[1])},
        text=True,
    )
    assert output == "[]\n"
