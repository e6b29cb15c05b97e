"""`t2rd demo` as a process, its server's guards, and the stage without a page."""

import json
import os
import re
import signal
import subprocess
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

import psutil
import pytest
from runs import T2RD, t2rd_here, wait_for
from tornado.ioloop import IOLoop
from tornado.websocket import websocket_connect

from t2rd.demo.captions import caption_of
from t2rd.demo.server import listen, serving
from t2rd.demo.stage import Stage
from t2rd_core.runtime.policy import Policy

HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Version": "13",
}


@contextmanager
def started(browser, *flags):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job, such as these tests, ignores Ctrl-C and hands that down.
    pipes["preexec_fn"] = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    environment = os.environ | {"BROWSER": str(browser), "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    with subprocess.Popen([*T2RD, "demo", "reach", *flags], env=environment, **pipes) as process:
        try:
            yield process, re.fullmatch(r"The demo is at (\S+)\n", process.stderr.readline())[1]
        finally:
            process.kill()


def test_it_opens_a_browser_and_reports_its_runs_when_the_page_quits(tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho Opening; echo "$1" > {opened}\n')
    browser.chmod(0o755)

    async def visit():
        page = await websocket_connect(f"{url.replace('http', 'ws')}socket")
        for message in ("not JSON", '{"do": "point", "place": [9, 9]}', '{"do": "run"}'):
            await page.write_message(message)
        while not json.loads(await page.read_message())["caption"]["outcome"]:
            await page.write_message("")
        await page.write_message('{"do": "quit"}')
        while await page.read_message():
            pass

    with started(browser, "--json") as (process, url), closing(IOLoop(make_current=False)) as loop:
        loop.run_sync(visit, timeout=120)
        report = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 0 and report["url"] == url
    assert [(run["policy"], run["outcome"]) for run in report["runs"]] == [("reach", "arrived")]
    wait_for(lambda: opened.is_file() and opened.read_text() == f"{url}\n")


def test_with_no_browser_it_waits_on_loopback_without_torch_until_ctrl_c(tmp_path):
    with started(tmp_path / "missing") as (process, _):
        running = psutil.Process(process.pid)
        sockets = [x for x in running.net_connections() if x.status == psutil.CONN_LISTEN]
        assert [x.laddr.ip for x in sockets] == ["127.0.0.1"]
        assert not [x for x in running.memory_maps() if "libtorch" in x.path]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()


def test_a_busy_port_and_an_unknown_policy_are_named():
    with listen(0) as taken:
        port = taken.getsockname()[1]
        said = t2rd_here("demo", "--port", port, status=2).stderr
    assert f"cannot listen on port {port}: address already in use; give another" in said
    assert "no policy file at" in t2rd_here("demo", "pick-all", status=2).stderr


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/", {}, 200),
        ("/", {"Host": "other.example"}, 404),
        ("/socket", {"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 101),  # ssh -L
        ("/socket", {"Origin": "http://other.example"}, 403),
        ("/socket", {"Origin": "http://127.0.0.1:1"}, 403),
        ("/socket", {"Host": "localhost.example", "Origin": "http://localhost.example"}, 404),
    ],
)
def test_only_its_own_page_is_answered(path, headers, status):
    with (
        listen(0) as listener,
        serving(listener, print),
        closing(HTTPConnection(*listener.getsockname(), timeout=30)) as connection,
    ):
        connection.request("GET", path, headers=HANDSHAKE | headers)
        assert connection.getresponse().status == status


def test_a_moved_camera_stops_the_policy_until_it_is_calibrated():
    def after(action):
        action()
        while not stage.is_still:
            stage.advance(0.1)
        return caption_of(stage)

    with closing(Stage(Policy("reach", "cpu"), "table4", 0)) as stage:
        after(lambda: stage.move_camera(30))
        assert after(stage.run).headline == "The camera has moved"
        assert after(stage.calibrate).headline == "Calibrated"
        assert not after(stage.new_scene).advice
        assert after(stage.run).outcome == "arrived" and stage.env.cell.succeeded()
