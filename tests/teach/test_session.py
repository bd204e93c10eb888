import threading
import time

import numpy as np
import pytest

import apple
from apple.methods.imitation.demonstrations import load_demonstrations
from apple.teach import controls, lesson


def wait_for_final_ratings(live, wait_until):
    """Wait for the learner to notice that teaching has stopped, and return the log's ratings."""
    wait_until(
        lambda: not live.session.is_accepting_ratings and not live.session.has_revised_ratings
    )
    return live.log.ratings()


def test_buffer_tracks_presses_silence_and_undo(start_session, connect, wait_until):
    live = start_session()
    page = connect(live.link)
    assert page.send_request("rate", value=0)["type"] == "refused"
    page.start().rate(0)
    (pressed,) = live.log.rows("SELECT decision FROM presses")[0]
    wait_until(lambda: live.lesson.signals > pressed + 4)
    page.send("pause", paused=True)
    ratings = wait_for_final_ratings(live, wait_until)
    assert ratings[pressed] == 0 and np.nansum(ratings) == live.lesson.signals - 1
    np.testing.assert_array_equal(live.buffer.values[: live.buffer.count], ratings)

    assert page.send_request("undo") | {"id": 0} == {"type": "undone", "value": 0, "id": 0}
    wait_until(lambda: live.buffer.values[pressed] == 1)
    assert page.send_request("undo")["reason"] == "There is no rating to undo."


def test_log_reproduces_learner_states(start_session, connect, wait_until):
    live = start_session("StateEncoder.parameters = True", "Experiment.signals = 12", speed=20)
    connect(live.link).start()
    wait_until(lambda: live.controls.done)
    env = live.lesson.env
    offline_learner = apple.AppleLearner(
        apple.JackalVectorEnv(1, space=env.space, encoder=env.encoder, period=0.5),
        apple.HumanRater(),
    )
    apple.OfflineLearner(offline_learner, [live.log])
    assert offline_learner.buffer.count == live.buffer.count >= 12
    for column in ("states", "normalized_actions", "values"):
        logged, expected = (getattr(x, column)[:12] for x in (offline_learner.buffer, live.buffer))
        np.testing.assert_allclose(logged, expected, atol=2e-3)


@pytest.mark.parametrize("absence_type", ["hidden", "closed", "silent"])
def test_silence_is_rated_only_while_client_is_present(
    absence_type, start_session, connect, wait_until, monkeypatch
):
    monkeypatch.setattr(controls, "PRESENCE_TIMEOUT_SECONDS", 0.5)
    live = start_session()
    page = connect(live.link).start()
    wait_until(lambda: live.lesson.signals >= 2)
    page.watching = False
    if absence_type == "hidden":
        page.send("here", visible=False)
    elif absence_type == "closed":
        page.close()
    wait_until(lambda: live.controls.mode == "away")
    ratings = wait_for_final_ratings(live, wait_until)
    clock = live.robot.view["clock"]
    wait_until(lambda: live.lesson.signals == np.isfinite(live.log.ratings()).sum())
    # Periods that ended before the absence was detected are also marked as not watched.
    assert not live.log.rows(
        "SELECT 1 FROM decisions WHERE watched_until > ?", live.controls.last_seen_time
    )
    time.sleep(0.2)
    assert len(live.log) == len(ratings) and live.robot.view["clock"] == clock


def test_press_after_episode_end_rates_last_decision(
    start_session, connect, wait_until, monkeypatch
):
    pressed = threading.Event()
    monkeypatch.setattr(
        lesson._LoggingEnv,
        "restart",
        lambda env, robots, restart=lesson._LoggingEnv.restart: (
            (not len(env.states) or pressed.wait(60)) and restart(env, robots)
        ),
    )
    live = start_session(speed=20)
    page = connect(live.link).start()
    page.send("skip")
    (last_decision,) = wait_until(
        lambda: live.log.rows("SELECT number FROM decisions WHERE outcome")
    )[0]
    page.rate(0)
    pressed.set()
    wait_until(lambda: live.buffer.count > last_decision)
    assert live.buffer.values[last_decision] == 0 and live.buffer.outcomes[last_decision]


def test_robot_keeps_driving_during_learner_update(start_session, connect, wait_until):
    live = start_session(speed=1)
    update_started = threading.Event()
    update_allowed = threading.Event()
    live.lesson.learner.updates_per_signal = 1
    live.lesson.learner.update = lambda: update_started.set() or update_allowed.wait(60)
    page = connect(live.link).start()
    wait_until(update_started.is_set)
    clock = live.robot.view["clock"]
    page.rate(0)
    wait_until(lambda: page.latest["frame"]["clock"] > clock + 0.7)
    update_allowed.set()


def test_manual_driving_is_recorded_and_stops_on_disconnect(
    start_session, connect, wait_until, cli
):
    live = start_session(speed=2)
    page = connect(live.link).start()
    other_page = connect(live.link)
    state = live.robot.simulator.state[0]
    page.send("wheel", taken=True)
    wait_until(lambda: live.controls.mode == "wheel")
    assert "Someone else" in other_page.send_request("wheel", taken=True)["reason"]
    assert page.send_request("rate", value=0)["type"] == "refused"

    def drive_manually(seconds):
        start_seconds = live.session.manual_seconds
        wait_until(
            lambda: (
                page.send("steer", throttle=0.25, turn=0)
                or live.session.manual_seconds > start_seconds + seconds
            )
        )

    drive_manually(1)
    wait_until(lambda: state["manual_command"]["vx"] == 0)  # The command times out.
    drive_manually(0.2)
    page.close()
    wait_until(lambda: live.controls.mode == "paused")  # The other page does not resume it.

    (takeover,) = load_demonstrations(live.out)
    assert takeover.kind != "whole" and not takeover.driven[0]
    assert takeover.commands[takeover.driven].max(axis=0) == pytest.approx([0.3, 0])
    for method in ("appli", "appld"):
        small_budget = ["--signals", 64, "-p", "Imitator.generations = 1"]
        exit_code, output = cli(
            "train", method, "--from-log", live.out, "--out", method, *small_budget
        )
        assert exit_code == 0, output
        assert "log.sqlite" in apple.Run(method).config and apple.load_policy(method).space.names


@pytest.mark.parametrize("run", ["first", "pretrained"])
def test_warm_start_preserves_policy_across_rating_levels(start_session, connect, cli, run):
    options = ["-p", "StateEncoder.pool = 20", "-p", "Experiment.robots = 4", "--signals", 200]
    assert run != "first" or cli("train", "paper_continuous", "--out", run, *options)[0] == 0
    live = start_session(start=run)
    trained_policy = apple.load_policy(run)
    states = np.random.default_rng(0).uniform(-0.5, 0.5, (20, live.lesson.env.features))
    np.testing.assert_allclose(live.lesson.freeze().select(states), trained_policy.select(states))
    before, after = connect(live.link).send_request("compare")["drives"]
    assert (before["policy"], after["policy"]) == ("Before", "Now")
    assert len(before["frames"]) > 1 and before["frames"][0][1:3] == pytest.approx(
        after["frames"][0][1:3], abs=0.05
    )


def test_stalled_episode_ends_early(start_session, connect, wait_until):
    live = start_session(
        "ParameterSpace.bounds = {'max_vel_x': (0, 0.01), 'min_vel_x': (0, 0.01)}", speed=50
    )
    connect(live.link).start()
    (last_decision,) = wait_until(
        lambda: live.log.rows("SELECT number FROM decisions WHERE outcome = 3")
    )[0]
    assert 15 <= last_decision < 40


def test_user_controller_is_taught_with_its_own_labels(start_session, connect, wait_until):
    bindings = ("import tests.planners.pursuit", "Robot.planner = @Pursuit()")
    live = start_session(*bindings, "Experiment.signals = 8", speed=20)
    page = connect(live.link).start()
    assert "Cruise speed" in str(page.latest["setup"]["specs"])
    wait_until(lambda: live.controls.done)
    assert apple.load_policy(live.out).space.names == ("speed", "gain")
