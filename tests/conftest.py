import os
import subprocess
import sys
import tarfile
from pathlib import Path

import filelock
import hypothesis
import pytest

import apple
from benchmarks.ros_master import private_master
lazy from apple.cli import main
lazy from apple.runtime.ros1 import system

ROOT = Path(__file__).parents[1]

hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=30, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("APPLE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"APPLE_NO_SKIPS forbids this skip: {report.longrepr}"
    return report


pytest_make_collect_report = pytest_runtest_makereport


@pytest.fixture(scope="session")
def shared():
    """The reference data directory, a sibling of the checkout."""
    shared_directory = ROOT.parent / "shared"
    if not (shared_directory / "move_base").is_dir():
        pytest.skip("needs the reference data in ../shared")
    return shared_directory


@pytest.fixture(scope="session")
def barn(shared, tmp_path_factory):
    """The official worlds, unpacked once for all test processes."""
    base_directory = tmp_path_factory.getbasetemp()
    base_directory = (
        base_directory.parent if os.environ.get("PYTEST_XDIST_WORKER") else base_directory
    )
    with filelock.FileLock(base_directory / "barn.lock"):
        if not (base_directory / "BARN").exists():
            with tarfile.open(shared / "barn" / "BARN.tar.xz") as archive:
                archive.extractall(base_directory, filter="data")
    return base_directory / "BARN"


@pytest.fixture(scope="session")
def worlds():
    """A few generated worlds, in order of difficulty."""
    return apple.load_worlds(split="train")[::32]


@pytest.fixture(scope="session")
def spawn():
    """Start `apple ARGUMENTS` from this checkout as a process, with its output captured as text."""

    def start_process(*arguments, env=None, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "apple", *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    return start_process


@pytest.fixture(scope="session")
def ros(tmp_path_factory):
    """`apple.runtime.ros1.system`, with this process a node of a rosmaster of its own."""
    try:
        system.Server, system.SimpleActionServer, system.MoveBaseAction, system.TFMessage  # noqa: B018
    except apple.InputError as error:
        pytest.skip(str(error))
    with (
        private_master(tmp_path_factory.mktemp("ros")) as env,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in env.items():
            patch.setenv(name, value)
        system.start_node("tests")
        yield system
        system.signal_shutdown("The tests are over.")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run `apple ARGUMENTS` in this process, in an empty directory; return (exit code, output)."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        exit_code = exit_info.value.code
        output = "".join(capsys.readouterr())
        return (1, output + exit_code) if isinstance(exit_code, str) else (exit_code or 0, output)

    return run_command
