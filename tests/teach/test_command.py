import contextlib
import resource
from pathlib import Path

import numpy as np
import psutil
import pytest

import apple
from apple.files import read_csv


@pytest.fixture
def spawn_teach(spawn, connect, tmp_path):
    """Start `apple teach` as a process, and return it with a client."""
    with contextlib.ExitStack() as stack:

        def spawn_and_connect(*arguments):
            process = stack.enter_context(spawn("teach", "--speed", 10, *arguments, cwd=tmp_path))
            stack.callback(process.kill)
            assert process.stdout.readline(), process.stderr.read()
            return process, connect(process.stdout.readline().strip()).start()

        yield spawn_and_connect


def test_acknowledged_presses_survive_kill_and_full_disk(
    spawn_teach, start_session, connect, cli, wait_until
):
    process, page = spawn_teach("--name", "=1+1", "-p", "AppleLearner.updates_per_signal = 0.25")
    for _ in range(5):
        page.rate(0)
    process.kill()
    process.wait()

    process, page = spawn_teach("--resume")
    assert page.latest["recent"]["last"]["name"] == "=1+1"
    # As on a full disk, a write fails once the file would have to grow.
    size_limit = Path("runs/teach/log.sqlite-wal").stat().st_size + 100_000
    psutil.Process(process.pid).rlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    saved_count = 0
    while response := page.send_request("rate", value=1, name="second"):
        saved_count += response["type"] == "saved"
    stderr = process.communicate()[1]
    assert process.returncode == 1 and "--resume" in stderr and "Traceback" not in stderr

    assert cli("ratings", "runs/teach")[0] == 0
    names = [row["name"] for row in read_csv(Path("ratings.csv"))]
    assert names.count("'=1+1") == 5 and names.count("second") >= saved_count

    rating_count = int(np.isfinite(apple.RatingLog("runs/teach").ratings()).sum())
    live = start_session(
        f"Experiment.signals = {rating_count + 3}", out=Path("runs/teach"), resume=True
    )
    assert (
        live.lesson.signals == rating_count and (live.buffer.values[: live.buffer.count] == 0).any()
    )
    connect(live.link).start()
    wait_until(lambda: live.controls.done)
    assert np.isfinite(live.log.ratings()).sum() == rating_count + 3
    exit_code, output = cli("teach", "--resume")
    assert exit_code == 0 and "Taught" in output


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["teach", "--levels", "1"], "2 to 9"),
        (["teach", "--resume"], "no session"),
        (["teach", "--from", "nowhere"], "no run in nowhere"),
        (["teach", "appli"], "Only APPLE"),
        (["teach", "--speed", "0"], "speed"),
        (["teach", "--name", "a\nb"], "one line"),
        (["teach", "-p", "Experiment.robots = 2"], "one robot"),
        (["teach", "--joy", "pad"], "Add --ros"),
        (["teach", "--ros", "--joy-button", "bad=0"], "share a button"),
        (["ratings", "nowhere"], "no log"),
        (["train", "--from-log", "nowhere"], "no log"),
        (["train"], "CONFIG"),
    ],
)
def test_invalid_argument_fails_before_creating_files(cli, arguments, expected_message, tmp_path):
    exit_code, output = cli(*arguments)
    assert exit_code == 1 and expected_message in output
    assert not list(tmp_path.iterdir())
