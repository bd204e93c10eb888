"""Rules of docs/architecture.md that import-linter cannot express."""

import re
from pathlib import Path

import apple

PACKAGE_DIRECTORY = Path(apple.__file__).parent
# A controller's own package, the readers and writers of its files, and the presets.
PARAMETER_OWNERS = ("planners/controllers/trajectory_planner/", "robots/ros1/", "paper_presets.py")


def find_sources(pattern):
    """Return the relative paths of the package's source files that match `pattern`."""
    return {
        path.relative_to(PACKAGE_DIRECTORY).as_posix()
        for path in PACKAGE_DIRECTORY.rglob("*")
        if path.suffix in (".py", ".js", ".html") and re.search(pattern, path.read_text())
    }


def test_only_owners_name_a_controllers_parameters():
    specs = [s for s in apple.Robot().get_parameter_specs().values() if s.owner == "controller"]
    names = [name for spec in specs for name in (spec.name, *spec.ros_aliases)]
    paths = find_sources(rf"\b({'|'.join(names)})\b")
    assert "planners/controllers/trajectory_planner/settings.py" in paths
    assert {path for path in paths if not path.startswith(PARAMETER_OWNERS)} == set()


def test_only_sim_reads_the_raw_simulator_record():
    paths = find_sources(r"simulator\w*\.state\b")
    assert {path for path in paths if not path.startswith("sim/")} == set()
