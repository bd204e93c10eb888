import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright
from scipy import stats

import apple
from apple.evaluation.choices import summarize_choices
from apple.evaluation.statistics import (
    compute_mean_interval,
    compute_paired_p_value,
    compute_rate_interval,
    compute_significant_signs,
)
from apple.records import Episode
from tests.planners.pursuit import Pursuit

SHORT_RULES = apple.Rules(time_limit=25)


@given(st.integers(0, 2**32 - 1), st.integers(2, 30))
def test_t_tests_and_mean_interval_match_scipy(seed, run_count):
    rng = np.random.default_rng(seed)
    samples = rng.normal(20, 3, (10, run_count))
    baseline_samples = rng.normal(21, 1, (10, run_count))
    welch = stats.ttest_ind(samples, baseline_samples, axis=1, equal_var=False)
    assert (
        compute_significant_signs(samples, baseline_samples)
        == np.sign(welch.statistic) * (welch.pvalue < 0.05)
    ).all()
    assert compute_mean_interval(baseline_samples)[1:] == pytest.approx(
        tuple(stats.ttest_1samp(baseline_samples.mean(axis=1), 0).confidence_interval())
    )
    paired = stats.ttest_rel(samples[0], baseline_samples[0])
    assert compute_paired_p_value(samples[0] - baseline_samples[0]) == pytest.approx(paired.pvalue)


@pytest.mark.filterwarnings("error")
def test_t_tests_accept_zero_variance():
    samples = np.repeat([[33.2], [33.3], [33.4]], 7, axis=1)
    assert compute_significant_signs(samples, np.full((3, 3), 33.3)).tolist() == [-1, 0, 1]
    assert compute_paired_p_value(np.zeros(5)) == 1
    assert compute_paired_p_value(np.full(5, 0.1)) < 1e-20
    assert compute_paired_p_value(np.array([3.0])) == 1


def test_rate_interval_handles_zero_variance_and_clustering():
    assert compute_rate_interval(np.zeros((5, 20), bool)) == pytest.approx((0, 0, 0.037), abs=1e-3)
    clustered_events = np.repeat([[True], [False]] * 5, 20, axis=1)
    assert compute_rate_interval(clustered_events).low < 0.25


def test_compare_counts_failure_as_time_limit():
    outcomes_by_policy = {
        "default": [("succeeded", 30), ("timeout", 100)],
        "reckless": [("collided", 3), ("timeout", 100)],
    }
    results = apple.Results(
        tuple(
            Episode(name, str(world), run, *outcome_and_time, 0)
            for name, row in outcomes_by_policy.items()
            for world, outcome_and_time in enumerate(row)
            for run in range(3)
        )
    )
    assert results.compare("reckless", "default") == (0, 0.5)
    assert results.compare("default", "reckless") == (0.5, 0)
    assert results.summary("default").time.mean == 30


def test_episode_is_independent_of_batch_and_thread_count(worlds):
    policies = {
        "random": apple.RandomPolicy(),
        "net": apple.GaussianSACPolicy(apple.FeedbackModel()).freeze(),
    }
    batch_results = apple.evaluate(policies, worlds[:4], 2, rules=SHORT_RULES, threads=2)
    single_results = apple.evaluate(policies, worlds[3:4], 1, rules=SHORT_RULES, threads=1)
    assert set(single_results.episodes) < set(batch_results.episodes)
    assert (
        apple.evaluate(policies, worlds[3:4], 1, rules=SHORT_RULES, seed=1).episodes
        != single_results.episodes
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_report_is_self_contained_and_animates_evaluated_episodes(worlds, tmp_path):
    markup_name = "</script><b>$x$ fast"
    policies = {"default": apple.FixedPolicy(), markup_name: apple.FixedPolicy({"max_vel_x": 1.75})}
    results = apple.evaluate(policies, worlds[:1], 2, rules=SHORT_RULES)
    curves = {markup_name: [{"signals": 10, "score": 0.1}, {"signals": 20, "score": 0.3}]}
    apple.write_report(
        tmp_path / "report.html", results, policies, worlds[:1], rules=SHORT_RULES, curves=curves
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        errors = []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator(".panel h3")).to_have_text(["default", markup_name])
        expect(page.locator("#summary")).to_contain_text(
            f"{results.summary(markup_name).score.mean:.3f}"
        )
        expect(page.locator(".figure svg")).to_be_visible()
        page.locator("#clock").press("End")
        episode = results.episodes[2]
        panel = page.locator(".panel").last
        expect(panel.locator(".status")).to_have_text(f"{episode.time:.2f} s · {episode.outcome}")
        expect(panel).to_contain_text("max_vel_x1.75")
    assert len(requests) == 1
    assert errors == []


def test_behaviour_measures_clearance_and_roughness():
    walls = [(5, side * 0.8, 0, 14, 0.2) for side in (-1, 1)]
    corridor = apple.World(name="corridor", boxes=walls, start=(0, 0, 0), goal=(10, 0))
    policies = {"fixed": apple.FixedPolicy(), "random": apple.RandomPolicy()}
    rules = apple.Rules(start_noise=0)
    robot = apple.Robot().ideal()
    results = apple.evaluate(policies, [corridor], 2, rules=rules, robot=robot)
    clearance, roughness = results.behaviour("fixed")
    assert clearance.mean == pytest.approx(0.7 - 0.208, abs=0.05)
    assert results.behaviour("random")[1].mean > 2 * roughness.mean > 0


def test_read_csv_accepts_any_row_order_and_rejects_invalid_rows(tmp_path):
    keys = [(policy, world, run) for policy in "ab" for world in "12" for run in range(2)]
    episodes = tuple(Episode(*key, "succeeded", i, 0.5, 0.3, 1.0) for i, key in enumerate(keys))
    path = tmp_path / "episodes.csv"
    apple.Results(episodes).write_csv(path, behaviour=True)
    header, *rows = path.read_text().splitlines()
    assert header == "policy,world,run,outcome,time,score,clearance,roughness"
    path.write_text("\n".join([header, *sorted(rows, key=lambda row: row.split(",")[2])]))
    assert apple.Results.read_csv(path).episodes == episodes
    for invalid_rows, expected_message in [
        (rows[1:], "missing"),
        ([rows[0].replace("succ", "Succ")], "outcome must be one of .* not 'Succeeded'"),
    ]:
        path.write_text("\n".join([header, *invalid_rows]))
        with pytest.raises(apple.InputError, match=expected_message):
            apple.Results.read_csv(path)


def test_report_plots_varying_parameters_of_adaptive_policies(worlds, tmp_path):
    class SlowNearObstacles(apple.ParameterPolicy):
        space = apple.ParameterSpace({"sim_time": (1, 1), "max_vel_x": (0.2, 2)})

        def select(self, states, rng=None):
            is_near_obstacle = states[:, :720].min(axis=1) < 0.8 / 5 - 0.5
            return np.column_stack(
                [np.ones(len(is_near_obstacle)), np.where(is_near_obstacle, 0.6, 1.2)]
            )

    policies = {"mine": SlowNearObstacles(), "random": apple.RandomPolicy()}
    worlds = worlds[2:4]
    choices = summarize_choices(policies["mine"], worlds, apple.Robot(), SHORT_RULES, 0, "red")
    assert choices.ranges["max_vel_x"][::2] == [0.6, 1.2, 2]
    assert set(choices.ranges["sim_time"]) == {1}
    assert "max_vel_x" in choices.svg and "sim_time" not in choices.svg
    results = apple.evaluate(policies, worlds, 1, rules=SHORT_RULES)
    apple.write_report(tmp_path / "report.html", results, policies, worlds, rules=SHORT_RULES)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "What did mine learn?" in page and "What did random" not in page


@pytest.mark.parametrize("is_custom", [False, True])
def test_report_lists_changed_parameters_of_batch_controller(worlds, tmp_path, is_custom):
    robot = apple.Robot(planner=Pursuit(), custom=is_custom)
    values = {"speed": 0.25, "gain": 2.0, "inflation_radius": 0.45}
    policies = {"default": apple.FixedPolicy(), "tuned": apple.FixedPolicy(values)}
    options = {"robot": robot, "rules": apple.Rules(time_limit=2)}
    results = apple.evaluate(policies, worlds[:1], 2, **options)
    apple.write_report(tmp_path / "report.html", results, policies, worlds[:1], **options)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "tuned</strong> changes\nspeed 0.3 → 0.25; inflation_radius 0.3 → 0.45.</p>" in html
    assert "default</strong> changes" not in html


@pytest.mark.parametrize(
    ("select_worlds", "expected_message"),
    [
        (lambda worlds: worlds[0], r"worlds must be a list .* not World.* pass \[world\]"),
        (lambda worlds: iter(worlds), "worlds must be a list"),
        (lambda worlds: "barn", "worlds must be a list .* not 'barn'"),
        (lambda worlds: [], r"at least one World.* not \[\]"),
        (lambda worlds: [worlds[0], 3], "Each world must be a World"),
        (lambda worlds: [worlds[0]] * 2, "2 worlds have the same name"),
    ],
)
def test_invalid_worlds_raise_input_error(worlds, tmp_path, select_worlds, expected_message):
    policies = {"default": apple.FixedPolicy()}
    with pytest.raises(apple.InputError, match=expected_message):
        apple.evaluate(policies, select_worlds(worlds))
    results = apple.Results((Episode("default", "0", 0, "succeeded", 10, 0.5),))
    with pytest.raises(apple.InputError, match=expected_message):
        apple.write_report(tmp_path / "report.html", results, policies, select_worlds(worlds))


def test_results_table_ignores_markup_and_terminal_width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "dumb")
    times = {"default": 30, "[red]:smile:": 20}
    episodes = tuple(
        Episode(name, "0", run, "succeeded", time, 0.25)
        for name, time in times.items()
        for run in range(2)
    )
    assert repr(apple.Results(episodes)).splitlines() == [
        "Policy        Score (95% interval)    Success  Collision  Timeout  Time (s)  "
        "Better / worse than default",
        "default       0.250 (0.250 to 0.250)  100.0%   0.0%       0.0%     30.0      -",
        "[red]:smile:  0.250 (0.250 to 0.250)  100.0%   0.0%       0.0%     20.0      "
        "100% / 0% of worlds",
    ]
