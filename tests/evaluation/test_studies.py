import contextlib
import math
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import attrs
import distributed
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import apple
from apple.configs.loader import Config
from apple.evaluation.studies.directory import StudyDirectory
from apple.evaluation.studies.grid import read_study
from apple.evaluation.studies.plan import plan_study
from apple.evaluation.studies.table import aggregate_seeds, read_table, write_table

ROOT = Path(__file__).parents[2]
WORLD_TEMPLATE = """<sdf version="1.6"><world name="default"><model name="post"><static>1</static>
<pose>{x} 4.5 0 0 0 0</pose><link name="link"><collision name="collision"><geometry>
<cylinder><radius>0.075</radius><length>1</length></cylinder>
</geometry></collision></link></model></world></sdf>"""
BASE_BINDINGS = """
Study.runs = 3
Experiment.signals = 48
Experiment.robots = 4
Rules.goal_radius = 8.0
Rules.time_limit = 10.0
StateEncoder.pool = 60
"""
SEARCH_BINDINGS = (
    "best_fixed/BestFixedLearner.population = 4\nbest_fixed/BestFixedLearner.worlds = 1\n"
)
REFERENCE_STUDY = """
Study.baselines = ['default', 'applr']
discrete/Grid.config = 'paper_discrete'
discrete/Grid.sweep = {'FeedbackDiscretizer.levels': [3, None]}
discrete/again/Grid.sweep = {'FeedbackDiscretizer.levels': [3]}
discrete/again/Grid.seeds = 2
applr/Grid.seeds = 1
applr/ApplrLearner.warm_up = 8
"""
LOOPBACK_CLUSTER = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
SINGLE_CELL_STUDY = "Study.controls = []\nbest_fixed/Grid.seeds = 1\n"
FAULTY_LEARNER_SOURCE = """
import os
import pathlib
import time
import gin
import apple

@gin.register
class Faulty(apple.BestFixedLearner):
    def advance(self, budget):
        if self.seed == 0:
            raise RuntimeError("injected failure")
        if self.seed == 1:
            os._exit(9)
        if self.seed == 3:
            pathlib.Path(f"{os.getpid()}.pid").touch()
            time.sleep(600)
        super().advance(budget)
"""


def write_study(directory, text):
    if "best_fixed/Grid" in text:  # A generation must fit into the budget.
        text = (
            SEARCH_BINDINGS.replace("BestFixedLearner", "Faulty") + text
            if "@Faulty" in text
            else SEARCH_BINDINGS + text
        )
    world = directory / "post.world"
    if not world.exists():
        world.write_text(WORLD_TEMPLATE.format(x=-1.6))
    (directory / "tiny.gin").write_text(
        f"Experiment.worlds = {str(world)!r}\n{BASE_BINDINGS}{text}"
    )
    return directory / "tiny.gin"


def run_study(directory, text, jobs=1, **options):
    """Return the result, and the names of the cells that ran."""
    messages = []
    config = write_study(directory, text)
    result = apple.run_study(config, directory / "out", jobs=jobs, say=messages.append, **options)
    return result, [line.split()[1] for line in messages if line.startswith("[")]


def wait_until(predicate, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not predicate():
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} s."
        time.sleep(0.05)


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def read_artifacts(output_directory):
    """Return the contents of every policy and episodes file."""
    paths = [
        *output_directory.glob("cells/*/episodes.csv"),
        *output_directory.glob("cells/*/policy.safetensors"),
    ]
    return {path.relative_to(output_directory): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tiny")
    assert not run_study(directory, REFERENCE_STUDY)[0].failed
    return directory / "out"


def test_study_writes_runs_table_and_report(reference_directory):
    rows = {row["cell"]: row for row in read_table(reference_directory / "results.csv")}
    assert list(rows) == [
        "default",
        "random",
        "discrete-levels=3-seed0",
        "discrete-levels=3-seed1",
        "discrete-levels=None-seed0",
        "applr-seed0",
    ]
    row = rows["discrete-levels=3-seed1"]
    cell = reference_directory / "cells" / "discrete-levels=3-seed1"
    assert (row["FeedbackDiscretizer.levels"], row["seed"], row["signals"]) == ("3", 1, 48)
    assert row["cpu_seconds"] > 0
    assert apple.Run(cell).details["seed"] == 1
    assert not (cell / "checkpoint").exists()

    experiment = Config(apple.Run(cell).config).experiment()
    policies = {"default": apple.FixedPolicy(), "cell": apple.load_policy(cell)}
    expected_results = apple.evaluate(policies, experiment.load_worlds(), 3, rules=experiment.rules)
    assert row["time"] == pytest.approx(expected_results.summary("cell").time.mean, abs=1e-4)
    for name, stored in (("cell", row), ("default", rows["default"])):
        assert stored["success"] == pytest.approx(
            expected_results.summary(name).success.mean, abs=1e-4
        )
    fractions = row["better_than_default"], row["worse_than_default"]
    assert fractions == expected_results.compare("cell", "default")
    assert math.isnan(rows["applr-seed0"]["better_than_applr"])
    page = (reference_directory / "report.html").read_text()
    assert "discrete levels=None" in page
    assert "<svg" in page


def test_only_new_or_changed_cells_rerun(tmp_path):
    text = "best_fixed/Grid.seeds = 1\nStudy.controls = ['default']\n"
    assert run_study(tmp_path, text)[1] == ["default", "best_fixed-seed0"]
    # An equivalent literal, and an explicit default.
    text += "Experiment.signals = 4.8e1\nbest_fixed/BestFixedLearner.spread = 0.5\n"
    assert run_study(tmp_path, text)[1] == []
    assert run_study(tmp_path, text + "best_fixed/Grid.seeds = 2")[1] == ["best_fixed-seed1"]

    result, cell_names = run_study(tmp_path, text + "Experiment.signals = 20")
    assert cell_names == ["best_fixed-seed0"]
    assert [row["signals"] for row in result.rows] == [0, 20]
    replaced_run = apple.Run(tmp_path / "out" / "replaced" / "best_fixed-seed0-1")
    assert replaced_run.read_metrics()[-1]["signals"] == 48
    (tmp_path / "post.world").write_text(WORLD_TEMPLATE.format(x=-3.0))
    assert run_study(tmp_path, text + "Experiment.signals = 20")[1] == [
        "default",
        "best_fixed-seed0",
    ]


def test_changed_evaluation_skips_training(tmp_path, monkeypatch):
    run_study(tmp_path, SINGLE_CELL_STUDY)
    monkeypatch.setattr(apple.BestFixedLearner, "advance", None)
    result, cell_names = run_study(tmp_path, SINGLE_CELL_STUDY + "Study.runs = 2")
    assert (cell_names, result.failed) == (["best_fixed-seed0"], {})
    assert (
        len(
            apple.Results.read_csv(tmp_path / "out/cells" / cell_names[0] / "episodes.csv").episodes
        )
        == 2
    )
    assert run_study(tmp_path, SINGLE_CELL_STUDY + "Study.runs = 2")[1] == []


def test_changed_default_does_not_invalidate_cell(tmp_path):
    run_study(tmp_path, SINGLE_CELL_STUDY)
    (plan,) = plan_study(apple.load_config(tmp_path / "tiny.gin"))
    directory = StudyDirectory(tmp_path / "out")

    def get_pending_reason(key):
        return directory.get_pending_reason(attrs.evolve(plan, values=plan.values | {key: "7"}))

    assert (
        get_pending_reason("BestFixedLearner.patience")
        == get_pending_reason("BestFixedLearner.new")
        == ""
    )
    assert get_pending_reason("Experiment.robots") == "changed: Experiment.robots was 4 and is 7"


def test_interrupted_study_keeps_finished_cells(tmp_path, monkeypatch, cli):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    command = "study", write_study(tmp_path, "best_fixed/Grid.seeds = 1"), "--jobs", 1
    with monkeypatch.context() as patch:
        patch.setattr(apple.BestFixedLearner, "advance", raise_interrupt)
        assert cli(*command)[0] == 130
    assert len(read_table("runs/study-tiny/results.csv")) == 2
    assert cli(*command, "--list")[1].split()[1::2] == ["finished", "finished", "new"]
    exit_code, output = cli(*command)
    assert exit_code == 0
    assert "2 finished, 1 to run" in output


def test_cell_exception_or_crash_does_not_affect_other_cells(
    tmp_path, monkeypatch, cli, reference_directory
):
    (tmp_path / "faulty_learner.py").write_text(FAULTY_LEARNER_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    text = (
        "import faulty_learner\nbest_fixed/Grid.seeds = 3\nbest_fixed/Experiment.learner = @Faulty"
    )
    command = "study", write_study(tmp_path, text), "--out", "out"
    exit_code, output = cli(*command, "--jobs", 2, "--only", "*seed1", "--only", "random")
    assert exit_code == 1
    assert "best_fixed-seed1 failed: The worker process died (exit code 9)" in output
    assert read_artifacts(Path("out")).items() < read_artifacts(reference_directory).items()

    exit_code, output = cli(*command, "--jobs", 1, "--only", "*seed[02]")
    assert exit_code == 1
    assert "Traceback" not in output
    assert "Traceback" in Path("out/failed/best_fixed-seed0.txt").read_text()
    assert "injected failure" in Path("out/report.html").read_text()
    assert [row["cell"] for row in read_table("out/results.csv")] == ["random", "best_fixed-seed2"]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_workers_exit_and_clean_up_when_parent_is_killed(tmp_path, spawn, signal_number):
    (tmp_path / "faulty_learner.py").write_text(FAULTY_LEARNER_SOURCE)
    text = (
        "import faulty_learner\nStudy.controls = []\nExperiment.seed = 3\n"
        "best_fixed/Grid.sweep = {'Experiment.robots': [4, 8]}\n"
        "best_fixed/Experiment.learner = @Faulty"
    )
    temporary_directory = tmp_path / "tmp"
    temporary_directory.mkdir()
    environment = {"PYTHONPATH": f"{ROOT}:{tmp_path}", "TMPDIR": str(temporary_directory)}
    config_path = write_study(tmp_path, text)
    with contextlib.ExitStack() as stack:
        parent = stack.enter_context(
            spawn("study", config_path, "--jobs", 2, cwd=tmp_path, env=environment)
        )
        stack.callback(parent.kill)
        wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2 or parent.poll() is not None)
        workers = [psutil.Process(int(path.stem)) for path in tmp_path.glob("*.pid")]
        assert len(workers) == 2, parent.stderr.read()
        for worker in workers:
            stack.callback(lambda worker=worker: is_running(worker) and worker.kill())
        assert len(list(temporary_directory.rglob("apple-cell-*"))) == 2

        parent.send_signal(signal_number)
        parent.wait(timeout=60)
        wait_until(lambda: not any(map(is_running, workers)), timeout_seconds=30)
    assert not list(temporary_directory.rglob("apple-*"))


@pytest.mark.parametrize(
    "truncate",
    [
        lambda text: "".join(text.splitlines(keepends=True)[:-1]),
        lambda text: text.splitlines(keepends=True)[0],
        lambda text: text[:-2],
        lambda text: text[:-25],
        lambda text: "",
    ],
    ids=["line_end", "header_only", "last_value", "last_row", "empty"],
)
def test_truncated_episodes_are_evaluated_again(tmp_path, monkeypatch, truncate):
    run_study(tmp_path, SINGLE_CELL_STUDY)
    path = tmp_path / "out" / "cells" / "best_fixed-seed0" / "episodes.csv"
    expected_text = path.read_text()
    path.write_text(truncate(expected_text))
    monkeypatch.setattr(apple.BestFixedLearner, "advance", None)
    result, cell_names = run_study(tmp_path, SINGLE_CELL_STUDY)
    assert (cell_names, result.failed) == (["best_fixed-seed0"], {})
    assert path.read_text() == expected_text


def test_secured_dask_cluster_accepts_object_and_explains_address(tmp_path, reference_directory):
    options = {"jobs": None, "only": "default"}
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tls://", security=True, **LOOPBACK_CLUSTER
    ) as cluster:
        options["scheduler"] = cluster.scheduler_address
        with pytest.raises(apple.InputError, match=r"TLS credentials.*scheduler=cluster"):
            run_study(tmp_path, REFERENCE_STUDY, **options)
        options["scheduler"] = cluster
        result, cell_names = run_study(tmp_path, REFERENCE_STUDY, **options)
    assert (cell_names, result.failed) == (["default"], {})
    assert read_artifacts(tmp_path / "out").items() < read_artifacts(reference_directory).items()


@pytest.mark.parametrize("scheduler", [8786, "", "nonsense://127.0.0.1:1"])
def test_invalid_scheduler_raises_input_error(tmp_path, scheduler):
    with pytest.raises(apple.InputError, match="scheduler"):
        run_study(tmp_path, SINGLE_CELL_STUDY, jobs=None, scheduler=scheduler)


def test_progress_is_logged_without_callback(tmp_path, caplog):
    with caplog.at_level("INFO", "apple"):
        apple.run_study(write_study(tmp_path, SINGLE_CELL_STUDY), tmp_path / "out", jobs=1)
    assert "1 cells: 0 finished, 1 to run." in caplog.messages


def test_dask_results_match_local_after_worker_kill_without_shared_disk(
    tmp_path, reference_directory
):
    with distributed.LocalCluster(n_workers=0, **LOOPBACK_CLUSTER) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address=127.0.0.1:0"]
        worker_directories = {name: tmp_path / name for name in ("killed", "surviving")}
        workers = {}
        for name, directory in worker_directories.items():
            directory.mkdir()
            env = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(directory)}
            workers[name] = subprocess.Popen([*command, f"--name={name}"], cwd=directory, env=env)
        study_finished = threading.Event()

        def kill_worker_during_cell():
            while not study_finished.is_set() and not any(
                worker_directories["killed"].glob("apple-cell-*")
            ):
                time.sleep(0.005)
            workers["killed"].kill()

        kill_thread = threading.Thread(target=kill_worker_during_cell)
        kill_thread.start()
        try:
            cluster.wait_for_workers(2, timeout=120)
            result = apple.run_study(
                write_study(tmp_path, REFERENCE_STUDY),
                tmp_path / "out",
                scheduler=cluster.scheduler_address,
                say=lambda _: (tmp_path / "post.world").unlink(missing_ok=True),
            )
        finally:
            study_finished.set()
            kill_thread.join()
            for worker in workers.values():
                worker.kill()
                worker.wait()
    assert any(worker_directories["killed"].glob("apple-cell-*")), (
        "The worker was not killed during a cell."
    )
    assert not result.failed
    assert read_artifacts(tmp_path / "out") == read_artifacts(reference_directory)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "describes no study"),
        ("a/Grid.seeds = 1", "'a' is neither a preset nor a file"),
        ("applr/Grid.seed = 2", "Did you mean 'seeds'"),
        ("applr/Grid.seeds = 0", "Grid.seeds must be between"),
        ("applr/Grid.sweep = {'ApplrLearner.steps': 3}", "a list of values"),
        ("applr/Grid.sweep = {'ApplrLearner.steps': [3, 3.0]}", "duplicate value"),
        ("applr/Grid.sweep = {'ApplrLearner.steps': [1, 0]}", "In applr steps=0: ApplrLearner"),
        ("applr/Grid.sweep = {'FeedbackDiscretizer.levels': [2]}", "has no effect"),
        (
            SINGLE_CELL_STUDY + "best_fixd/Experiment.robots = 2",
            "Did you mean 'best_fixed/Experiment.robots'",
        ),
        (SINGLE_CELL_STUDY + "ApplrLearner.steps = 2", "no effect on any cell"),
        (SINGLE_CELL_STUDY + "Study.baselines = ['applr']", "Unknown baseline 'applr'"),
        (SINGLE_CELL_STUDY + "Study.split = 'tset'", "Did you mean 'test'"),
        (
            SINGLE_CELL_STUDY + "best_fixed/b/Grid.seeds = 2\nbest_fixed/b/Experiment.robots = 2",
            "different bindings",
        ),
    ],
)
def test_invalid_study_is_rejected_before_any_output(tmp_path, cli, text, expected_message):
    exit_code, output = cli("study", write_study(tmp_path, text))
    assert exit_code == 1
    assert expected_message in output
    assert not Path("runs").exists()


def test_non_empty_or_locked_directory_is_rejected(tmp_path, cli):
    config = write_study(tmp_path, SINGLE_CELL_STUDY)
    assert "has no study.json" in cli("study", config, "--out", tmp_path)[1]
    with StudyDirectory("out").acquire_lock(""):
        assert "A study is running" in cli("study", config, "--out", "out")[1]


def test_inner_scopes_and_sweeps_take_precedence():
    _, cells = read_study(
        Config().bind(
            "Study.controls = []",
            "applr/Experiment.robots = 2",
            "Experiment.robots = 1",
            "Experiment.seed = 5",
            "applr/Grid.seeds = 1",
            "best_fixed/Grid.seeds = 1",
            "applr/more/Grid.sweep = {'Experiment.robots': {'many': 3}}",
        )
    )
    assert {cell.name: cell.config.literals()["Experiment.robots"] for cell in cells} == {
        "applr-seed5": 2,
        "best_fixed-seed5": 1,
        "applr-robots=many-seed5": 3,
    }


@given(st.lists(st.text("a./\\ _-é'\n", min_size=1), min_size=1, max_size=4, unique=True))
def test_swept_values_give_unique_ascii_directory_names(values):
    sweep = {"Experiment.device": [f"x{value}x" for value in values]}
    _, cells = read_study(Config(f"Study.controls = []\napplr/Grid.sweep = {sweep!r}"))
    assert len({cell.name for cell in cells}) == len(values)
    assert all(Path(cell.name).name == cell.name and cell.name.isascii() for cell in cells)


def test_seed_interval_uses_t_distribution():
    interval = aggregate_seeds([{"score": x} for x in (0.30, 0.32, 0.34)], "score")
    half_width = 4.3027 * 0.02 / math.sqrt(3)
    assert interval == pytest.approx((0.32, 0.32 - half_width, 0.32 + half_width), abs=1e-5)


def test_paper_study_defines_expected_variants():
    study, cells = read_study(apple.load_config(ROOT / "experiments" / "paper.gin"))
    variants = [cell.variant for cell in cells]
    assert (study.split, study.runs) == ("test", 20)
    for policy in ("discrete", "continuous"):
        counts = [variants.count(f"{policy} levels={n}") for n in (2, 3, 5, 10, None)]
        assert counts == [1, 3, 1, 1, 1]
    assert [variants.count(name) for name in study.baselines] == [1, 3, 3, 3, 1, 3]


def test_figures_are_redrawn_from_results_table(reference_directory, tmp_path):
    script = runpy.run_path(ROOT / "experiments" / "redraw.py")
    rows = [
        row | {"better_than_appli": 0.2 + 0.2 * row["seed"], "worse_than_appli": 0.0}
        for row in read_table(reference_directory / "results.csv")
    ]
    better = script["plot_talk_comparison"](rows).axes[0]
    heights = [bar.get_height() for bar in better.containers[1]]
    assert heights == pytest.approx([math.nan, 30, math.nan, math.nan, 20], nan_ok=True)
    assert list(better.lines[1].get_ydata()) == [17, 25, 25, 19, 29]

    write_table(tmp_path / "paper.csv", rows)
    script["redraw_figures"](tmp_path, tmp_path / "figures")
    assert "discrete levels=3,2," in (tmp_path / "figures" / "paper-scores.csv").read_text()
    assert (tmp_path / "figures" / "paper-chart.svg").read_text().startswith("<svg")


def test_manual_tables_match_committed_results(tmp_path):
    experiments = ROOT / "experiments"
    figures = ROOT / "docs" / "figures"
    runpy.run_path(experiments / "redraw.py")["redraw_figures"](experiments / "results", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in figures.iterdir()}
    for table in figures.glob("*.csv"):
        assert table.read_text() == (tmp_path / table.name).read_text()
