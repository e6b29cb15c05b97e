"""The page in a real browser, with the real server, controller and simulator behind it."""

import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from t2rd.demo.server import listen, serving
from t2rd.demo.session import Session
from t2rd_core.runtime.policy import Policy

BROWSERS = ("chromium-headless-shell", "chromium", "google-chrome")
expect.set_options(timeout=180_000)


@pytest.fixture(scope="module")
def few_frames():
    """Drawing twenty a second, here and in the browser, would cost more than the pick."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("t2rd.demo.session._FRAME_S", 0.5)
        yield


@pytest.fixture(scope="module")
def demo(few_frames):
    """The session keeps to one thread, as its GL contexts need."""
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert program, "these tests need Chromium or Chrome; on Debian, `scripts/setup dev` gets it"
    with ThreadPoolExecutor(1) as thread, listen(0) as listener, sync_playwright() as playwright:
        session = thread.submit(Session, "pick-any", Policy("pick-any", "cpu"), 0).result()
        points = thread.submit(session.stage.env.points).result()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        with serving(listener, session.inbox.put) as show, closing(browser):
            served, page = thread.submit(session.serve, show), browser.new_page()
            try:
                errors, fetched = [], []
                page.on("pageerror", lambda error: errors.append(error))
                page.on("console", lambda message: errors.append(message.text))
                page.on("request", lambda request: fetched.append(request.url))
                page.goto(url)
                yield SimpleNamespace(page=page, session=session, points=points)
                assert not errors and all(x.startswith((url, "data:")) for x in fetched)
            finally:
                session.inbox.put('{"do": "quit"}')
                thread.submit(session.close).result()
                served.result()


def click_on(page, pixel):
    """One of the image that the controller gets, which is 320 px wide."""
    scale = page.locator("#view").bounding_box()["width"] / 320
    page.locator("#view").click(position=dict(zip("xy", (pixel + 0.5) * scale, strict=True)))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_two_clicks_put_an_object_into_the_bowl(demo):
    page, headline = demo.page, demo.page.locator("#headline")
    expect(headline).to_have_text("Click an object")
    click_on(page, demo.points["object_px"])
    expect(headline).to_have_text("Now click where it should go")
    expect(page.locator("#object")).to_be_visible()
    assert not demo.session.stage.env.cell.succeeded()
    click_on(page, demo.points["goal_px"])
    expect(page.locator("#outcome")).not_to_be_empty()
    assert page.locator("#outcome").inner_text() == "arrived", page.inner_text("#caption")
    assert headline.inner_text() == "Done" and "Placed" in page.inner_text("#detail")
    assert demo.session.stage.env.cell.succeeded()
    widths_px = page.eval_on_selector_all("img", "all => all.map(one => one.naturalWidth)")
    assert widths_px == [960, 320, 320, 320]


def test_the_other_controls_reach_the_simulator(demo):
    page, headline = demo.page, demo.page.locator("#headline")
    page.get_by_label("Policy", exact=True).select_option("reach")
    expect(headline).to_have_text("Press Run")
    stage = demo.session.stage
    goal_m, table = stage.env.cell.goal_position_m, stage.env.appearance.table

    press(page, "Wood")
    expect(page.get_by_role("button", pressed=True)).to_have_text("Wood")
    assert stage.env.appearance.table.shape != table.shape
    press(page, "Run")
    expect(page.locator("#outcome")).to_have_text("arrived")

    page.get_by_label("Camera", exact=True).fill("30")
    expect(page.locator("#advice")).to_contain_text("Press Calibrate")
    assert math.hypot(*stage.env.appearance.camera.shift_m) > 0.2
    press(page, "Calibrate")
    expect(headline).to_have_text("Calibrating")
    press(page, "Stop")
    expect(headline).to_have_text("Stopped")
    assert not stage.controller.is_busy and stage.controller.calibration is None
    press(page, "New scene")
    expect(headline).to_have_text("Press Run")
    assert math.dist(stage.env.cell.goal_position_m, goal_m) > 0.001

    page.reload()
    expect(page.get_by_label("Camera", exact=True)).to_have_value("30")
    page.evaluate("send({do: 'policy', name: 'runs/other'})")
    expect(page.locator("#detail")).to_have_text("There is no policy 'runs/other'.")
