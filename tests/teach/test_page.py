import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import apple

expect.set_options(timeout=60_000)
PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
# Chromium cannot emulate a gamepad, so this script stubs navigator.getGamepads.
GAMEPAD = """
window.gamepad = {axes: [0, 0], buttons: Array.from({length: 16}, () => ({pressed: false}))};
navigator.getGamepads = () => [null, window.gamepad];
"""
KEEP_SOCKET = """
window.WebSocket = class extends WebSocket {
  constructor(url) { super(url); window.socket = this; }
};
"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Debian's chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Open a session's page. The test fails on a script error or a request to another host."""
    pages = []
    errors = []

    def open_session_page(live, script="", **options):
        page = browser.new_page(**{"viewport": {"width": 900, "height": 500}} | options)
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(error))
        origin = live.link.split("?")[0]
        page.on("request", lambda x: x.url.startswith(origin) or errors.append(x.url))
        page.add_init_script(script)
        page.goto(live.link)
        expect(page.locator("#curtain-title")).to_have_text("You are the teacher")
        return page

    yield open_session_page
    for page in pages:
        page.close()
    assert not errors


def read_presses(live):
    return [tuple(row) for row in live.log.rows("SELECT value, source, undone FROM presses")]


def test_page_rates_undoes_pauses_and_compares(start_session, open_page, wait_until):
    live = start_session(speed=2)
    name = "<img src=x onerror=alert(1)> b"
    page = open_page(live)
    page.locator("#name").press_sequentially(name[-3:])  # Must not trigger shortcuts.
    page.fill("#name", name)
    page.click("#start")
    expect(page.locator("#expected")).to_contain_text("% good")
    expect(page.locator("#parameters")).to_contain_text("Top speed")
    page.keyboard.press("Space")
    expect(page.locator("#toast")).to_have_text("✓ Bad job")
    expect(page.locator("#last")).to_have_text(f"Last press: Bad job, by {name}")
    page.get_by_role("button", name="Good job").click()
    expect(page.locator("#toast")).to_have_text("✓ Good job")
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_have_text("Undone: Good job")
    assert read_presses(live)[0] == (0, "keyboard", 0) and (1, "button", 1) in read_presses(live)
    assert page.locator("img").count() == 0
    pixel_script = """() => {
        const {data} = map.getContext("2d").getImageData(0, 0, map.width, map.height);
        return new Set(new Uint32Array(data.buffer));
    }"""
    # The robot, the scan, the plan and the obstacles, as little-endian RGBA.
    drawn_colours = page.evaluate(f"() => [...({pixel_script})()]")
    assert {0xFF25C3F7, 0xFFA38FFF, 0xFFFFA56A, 0xFF8F7466} <= set(drawn_colours)

    page.click("#pause")
    expect(page.locator("#curtain-title")).to_have_text("Paused")
    expect(page.get_by_role("button", name="Bad job")).to_be_disabled()
    page.click("#compare")
    expect(page.locator("#lanes p")).to_contain_text(["of 5 tries arrived"] * 2)
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        page.click("#table")
    assert name in download.value.path().read_text()


def test_parameter_labels_and_units_come_from_specs(start_session, open_page):
    bounds = {
        "max_vel_x": (0.2, 2),
        "max_vel_theta": (0.5, 3),
        "escape_vel": (-1, -0.1),
        "vx_samples": (4, 12),
        "sim_time": (1, 3),
        "occdist_scale": (0.1, 1),
        "inflation_radius": (0.1, 0.6),
    }
    page = open_page(start_session(f"ParameterSpace.bounds = {bounds}"))
    specs = apple.Robot().get_parameter_specs()
    expect(page.locator("#parameters span")).to_have_text([specs[name].label for name in bounds])
    patterns = [
        r"\d\.\d\d m/s",
        r"\d+°/s",
        r"\d\.\d\d m/s",
        r"\d+",
        r"\d\.\d s",
        "[a-z ]+",
        r"\d+ cm",
    ]
    expect(page.locator("#parameters b")).to_have_text([re.compile(f"^{x}$") for x in patterns])


def test_disconnect_ends_manual_control_and_page_reconnects(start_session, open_page, wait_until):
    live = start_session(speed=1)
    page = open_page(live, KEEP_SOCKET)
    state = live.robot.simulator.state[0]
    page.click("#wheel")
    expect(page.locator("#steering")).to_be_visible()
    page.keyboard.down("ArrowLeft")
    wait_until(lambda: state["truth"]["w"] > 0.5)
    page.evaluate("socket.close()")
    wait_until(lambda: live.controls.mode == "paused" and live.controls.driver is None)
    expect(page.locator("#curtain-title")).to_have_text("Paused")
    page.click("#start")
    wait_until(lambda: live.lesson.signals)
    assert live.log.rows("SELECT 1 FROM driving")

    page.evaluate("""() => {
        Object.defineProperty(document, "hidden", {value: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }""")
    expect(page.locator("#status")).to_have_text("Waiting")


def test_controls_fit_phone_viewport(start_session, open_page, wait_until):
    live = start_session("HumanRater.levels = 5", speed=1)
    page = open_page(live, **PHONE)
    page.tap("#start")
    wait_until(lambda: live.session.is_accepting_ratings)
    for button in page.locator("#rating button, nav button").all():
        box = button.bounding_box()
        assert min(box["width"], box["height"]) >= 44
        assert box["x"] + box["width"] <= 360 and box["y"] + box["height"] <= 640
    page.get_by_role("button", name="Good").tap()
    expect(page.locator("#toast")).to_have_text("✓ Good")
    assert read_presses(live)[0] == (0.75, "button", 0)

    page.tap("#wheel")
    page.locator("#pad").hover(position={"x": 66, "y": 10})
    page.mouse.down()
    wait_until(lambda: live.controls.steering[0] > 0.9)
    page.mouse.up()
    wait_until(lambda: live.controls.steering == (0, 0))


def test_gamepad_and_slider_send_ratings(start_session, open_page, wait_until):
    live = start_session("HumanRater.levels = None", speed=2)
    page = open_page(live, GAMEPAD)

    def set_button(button, is_pressed=True):
        page.evaluate("([i, down]) => { gamepad.buttons[i].pressed = down; }", [button, is_pressed])

    set_button(9)
    wait_until(lambda: live.session.is_accepting_ratings)
    set_button(1)
    wait_until(lambda: read_presses(live).count((0, "gamepad", 0)) >= 2)  # Holding it repeats.
    set_button(1, False)
    page.wait_for_timeout(150)
    page.locator("#slider").fill("0.7")
    wait_until(lambda: (abs(live.buffer.values[:100] - 0.7) < 1e-6).sum() >= 2)
    page.evaluate("gamepad.axes = [-1, -0.5]")
    set_button(4)
    wait_until(lambda: live.controls.steering == (0.5, 1))
    set_button(4, False)
    wait_until(lambda: live.controls.mode == "teaching")
