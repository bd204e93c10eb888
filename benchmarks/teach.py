"""A whole teaching session with a scripted rater, and the page's latency before and after it.

No person takes part. Everything goes through `apple teach`, its WebSocket and Chromium.
"""

import argparse
import asyncio
import collections
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import apple

MIN_GOOD_SPEED = 1.0
"""The scripted rater rates a lower speed, in m/s, as bad."""
REACTION_SECONDS = 1.0
PERIOD_SECONDS = 0.5
# Counts in the page: frames drawn and received, and the time from a key to its acknowledgement.
PROBE = """
window.probe = {drawn: 0, received: 0, delays: []};
(function count() { probe.drawn++; requestAnimationFrame(count); })();
addEventListener("keydown", (event) => { probe.pressed = event.timeStamp; }, true);
window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    this.addEventListener("message", ({data}) => {
      const {type} = JSON.parse(data), {pressed} = probe;
      if (type === "frame") probe.received++;
      if (type !== "saved") return;
      requestAnimationFrame(() => probe.delays.push(performance.now() - pressed));
    });
  }
};
"""


@contextlib.contextmanager
def spawn_session(*arguments):
    """Run `apple teach`, and yield its process and link."""
    command = [sys.executable, "-m", "apple", "teach", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            yield psutil.Process(process.pid), process.stdout.readline().strip()
        finally:
            process.terminate()


async def run_scripted_rater(link: str, process: psutil.Process) -> dict:
    """Check the speed every period, and press "bad" ``REACTION_SECONDS`` after a low one."""
    pending_press_times = collections.deque()
    press_delays = []
    memory = {}
    next_check_time = 0.0
    clock = 0.0
    next_heartbeat_time = 0.0
    start_time = time.monotonic()
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(link.replace("/?", "/socket?")) as socket,
    ):
        await socket.send_json({"type": "pause", "paused": False})
        async for text in socket:
            message = text.json()
            if message["type"] == "saved":
                press_delays.append(clock - message["id"])
            if message["type"] != "frame" or "clock" not in message:
                continue
            clock = message["clock"]
            decile = 10 * message["signals"] // message["budget"]
            if decile in (1, 5, 10) and decile not in memory:
                memory[decile] = round(process.memory_info().rss / 2**20, 1)
            if message["mode"] == "done":
                break
            if time.monotonic() > next_heartbeat_time:
                next_heartbeat_time = time.monotonic() + 0.1
                await socket.send_json({"type": "here", "visible": True})
            if clock >= next_check_time:
                next_check_time = (clock // PERIOD_SECONDS + 1) * PERIOD_SECONDS
                if message["velocity"][0] < MIN_GOOD_SPEED:
                    pending_press_times.append(clock)
            # The robot's clock is stopped during the delay at the end of an episode.
            while pending_press_times and (
                clock >= pending_press_times[0] + REACTION_SECONDS or message["outcome"]
            ):
                await socket.send_json(
                    {"type": "rate", "value": 0, "id": pending_press_times.popleft()}
                )
    return {
        "presses": len(press_delays),
        "median_seconds_late": round(float(np.median(press_delays)), 2),
        "wall_seconds": round(time.monotonic() - start_time, 1),
        "memory_mb": {f"{10 * decile}%": size for decile, size in memory.items()},
    }


def get_browser_cpu_seconds() -> float:
    """Return Chromium's CPU time so far, which other load on the machine hardly changes."""
    children = psutil.Process().children(recursive=True)
    return sum(sum(x.cpu_times()[:2]) for x in children if "chrom" in x.name())


def measure_page_latency(browser, link: str, press_count: int = 25) -> dict:
    """Rate in real time in Chromium while the robot learns."""
    page = browser.new_page(viewport={"width": 1280, "height": 760})
    page.add_init_script(PROBE)
    page.goto(link)
    page.click("#start")
    page.wait_for_selector("#expected:has-text('good')")
    page.wait_for_timeout(1000)
    probe_expression = "({...probe, now: performance.now()})"
    first = page.evaluate(probe_expression)
    cpu_seconds = get_browser_cpu_seconds()
    for _ in range(press_count):
        page.keyboard.press("Space")
        page.wait_for_timeout(230)
    last = page.evaluate(probe_expression)
    cpu_seconds = get_browser_cpu_seconds() - cpu_seconds
    page.close()
    seconds = (last["now"] - first["now"]) / 1000
    return {
        "drawn_per_second": round((last["drawn"] - first["drawn"]) / seconds, 1),
        "received_per_second": round((last["received"] - first["received"]) / seconds, 1),
        "browser_cpu_ms_per_frame": round(1000 * cpu_seconds / (last["drawn"] - first["drawn"]), 1),
        "acknowledged": f"{len(last['delays'])} of {press_count}",
        "median_acknowledgement_ms": round(float(np.median(last["delays"])), 1),
        "slowest_acknowledgement_ms": round(max(last["delays"]), 1),
    }


def compute_scores(taught: Path, untaught: Path, worlds: str | None, runs: int) -> dict:
    """Return mean BARN scores on the test worlds, for the taught policy and its baselines."""
    policy = apple.load_policy(taught)
    policies = {
        "default": apple.FixedPolicy(),
        "random": apple.RandomPolicy(policy.space, policy.period),
        "untaught": apple.load_policy(untaught),
        "taught": policy,
    }
    results = apple.evaluate(policies, apple.load_worlds(worlds, "test"), runs)
    means = {name: float(results.column(name, "score").mean()) for name in policies}
    means["taught_over_default"] = means["taught"] / means["default"]
    return {name: round(mean, 3) for name, mean in means.items()}


def run_benchmark(path: str | None = None, seed: int = 0, speed: float = 30, runs: int = 1) -> dict:
    """Return the scripted session's scores and the page's latencies."""
    common_arguments = ["--seed", seed, *(["--worlds", path] if path else [])]
    metrics: dict = {"load": os.getloadavg()[0], "cores": os.cpu_count()}
    with tempfile.TemporaryDirectory() as directory:
        new_run, scripted_run, untaught = (
            Path(directory, name) for name in ("short", "whole", "untaught")
        )
        with spawn_session("--out", scripted_run, "--speed", speed, *common_arguments) as (
            process,
            link,
        ):
            metrics["scripted"] = asyncio.run(run_scripted_rater(link, process))
        config = apple.load_config("half_hour", [f"Experiment.seed = {seed}"])
        with config.applied():
            config.build("Experiment").make_learner().freeze().save(untaught)
        metrics["scores"] = compute_scores(scripted_run, untaught, path, runs)
        metrics["log_mb"] = round((scripted_run / "log.sqlite").stat().st_size / 2**20, 1)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-gpu"]
            )
            with spawn_session("--out", new_run, *common_arguments) as (_, link):
                metrics["page_at_the_start"] = measure_page_latency(browser, link)
            with spawn_session("--out", scripted_run, "--resume", "--signals", 4000) as (_, link):
                metrics["page_after_3600"] = measure_page_latency(browser, link)
    return metrics


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--worlds", dest="path", help="BARN directory; by default, generated worlds"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--speed", type=float, default=30, help="of the scripted session's clock")
    parser.add_argument("--runs", type=int, default=1, help="per policy and test world")
    print(json.dumps(run_benchmark(**vars(parser.parse_args())), indent=2))
