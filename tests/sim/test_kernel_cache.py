"""Each test runs tiny kernels in new processes, in a copy of the package that it can edit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import apple

CALLEE_SOURCE = """
from apple.kernels.jit import kernel
from apple.records import TURN_WEIGHT

@kernel
def scale_element(values, index):
    return values[index] * TURN_WEIGHT * 2
"""
SCRIPT = """
import importlib, json, sys
import numpy as np
from apple.kernels.jit import entry_kernel

scale_element = importlib.import_module(f"apple.{sys.argv[1]}.callee").scale_element

@entry_kernel
def read_element(values, index):
    return scale_element(values, index)

# The view ends before its base array, so an unchecked index of 4 still reads valid memory.
values = np.arange(8, dtype=sys.argv[3])[:4]
try:
    result = read_element(values, int(sys.argv[2]))
except IndexError:
    result = "IndexError"
print(json.dumps([result, read_element.stats.cache_misses.total()]))
"""
# Root ignores file permissions unless it drops this capability.
WITHOUT_DAC_OVERRIDE = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


class Installation:
    def __init__(self, directory):
        self.directory = directory
        self.cache_directory = directory / "cache"
        self.stderr = ""
        shutil.copytree(
            Path(apple.__file__).parent,
            directory / "apple",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        for package in ("kernels", "planners/costmap", "sim"):
            (directory / "apple" / package / "callee.py").write_text(CALLEE_SOURCE)
        (directory / "script.py").write_text(SCRIPT)

    def run_kernel(self, package="sim", index=3, dtype="f8", bounds_check=False):
        """Return the kernel's result and the number of compilations."""
        environment = os.environ | {
            "PYTHONPATH": str(self.directory),
            "NUMBA_CACHE_DIR": str(self.cache_directory),
            "NUMBA_BOUNDSCHECK": str(int(bounds_check)),
        }
        process = subprocess.run(
            [*WITHOUT_DAC_OVERRIDE, sys.executable, "-B", "script.py", package, str(index), dtype],
            cwd=self.directory,
            env=environment,
            capture_output=True,
            text=True,
        )
        self.stderr = process.stderr
        assert process.returncode == 0, process.stderr
        return tuple(json.loads(process.stdout))

    def set_read_only(self):
        subprocess.run(["chmod", "-R", "a-w", self.directory], check=True)


@pytest.fixture
def installation(tmp_path):
    yield Installation(tmp_path)
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


def test_second_start_compiles_only_new_signatures(installation):
    assert installation.run_kernel() == (3, 1)
    assert installation.run_kernel(dtype="i4") == (3, 1)
    assert installation.run_kernel() == (3, 0)
    assert installation.run_kernel(dtype="i4") == (3, 0)


@pytest.mark.parametrize(
    ("package", "edited_file", "old_text", "new_text"),
    [
        ("kernels", "apple/kernels/callee.py", "* 2", "* 4"),
        ("planners.costmap", "apple/planners/costmap/callee.py", "* 2", "* 4"),
        ("sim", "apple/sim/callee.py", "* 2", "* 4"),
        ("sim", "apple/records.py", "TURN_WEIGHT = ", "TURN_WEIGHT = 2 * "),
        ("sim", "script.py", "return scale_element", "return 2 * scale_element"),
    ],
)
def test_source_edit_invalidates_cache(installation, package, edited_file, old_text, new_text):
    assert installation.run_kernel(package) == (3, 1)
    path = installation.directory / edited_file
    path.write_text(path.read_text().replace(old_text, new_text))
    assert installation.run_kernel(package) == (6, 1)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:],
    ],
    ids=["empty", "truncated", "bit_flip"],
)
def test_corrupt_cache_is_recompiled_and_repaired(installation, corrupt):
    installation.run_kernel()
    (path,) = installation.cache_directory.glob("kernels/*/*")
    path.write_bytes(corrupt(path.read_bytes()))
    assert installation.run_kernel() == (3, 1)
    assert installation.stderr == ""
    assert installation.run_kernel() == (3, 0)


def test_read_only_installation_uses_warm_cache(installation):
    installation.run_kernel()
    installation.set_read_only()
    assert installation.run_kernel() == (3, 0)
    assert installation.stderr == ""


def test_read_only_installation_runs_without_cache(installation):
    installation.set_read_only()
    assert installation.run_kernel() == (3, 1)
    assert not installation.cache_directory.exists()
    (warning,) = installation.stderr.splitlines()
    assert "Set NUMBA_CACHE_DIR" in warning


def test_bounds_checking_catches_out_of_range_index_with_its_own_cache_key(installation):
    assert installation.run_kernel(index=4) == (4, 1)
    assert installation.run_kernel(index=4, bounds_check=True) == ("IndexError", 1)
    assert installation.run_kernel(index=4) == (4, 0)
