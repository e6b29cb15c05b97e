"""Carries out the page's requests, keeps the stage in real time, and tells the page of it."""

from __future__ import annotations

import base64
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from pydantic import Field

from t2rd.demo.captions import Caption, caption_of, sentence
from t2rd.demo.stage import Stage
from t2rd_core.errors import InputError, T2rdError
from t2rd_core.runtime.policy import SHIPPED, SHIPPED_FOR_OTHER_ARMS, Policy
from t2rd_core.validation import CheckedSettings

SCENERIES = {
    "Plain": "plain",
    "Wood": "table4",
    "Marble": "test3",
    "Photos": "unseen",
    "Random": "random",
}
_VIEW_PX = 960  # more than the page shows, so that the browser smooths the edges
_FRAME_S = 0.05
_LONGEST_GAP_S = 0.25  # between images, on a machine that cannot keep real time
_Edge = Annotated[float, Field(ge=-1, le=1)]


class Request(CheckedSettings):
    """One message from the page."""

    do: Literal[
        "point", "run", "stop", "new_scene", "calibrate", "scenery", "camera", "policy", "quit"
    ]
    place: tuple[_Edge, _Edge] = (0.0, 0.0)
    bearing_deg: Annotated[float, Field(ge=-90, le=90)] = 0.0
    name: str = ""


class Session:
    """Any thread may put messages into `inbox`. The rest is for the thread that made it."""

    def __init__(self, name: str, policy: Policy, seed: int, **sources: Any) -> None:
        self.inbox: SimpleQueue[str | bytes] = SimpleQueue()
        self.stage = Stage(policy, "plain", seed, **sources)
        self.runs: list[dict[str, str]] = []
        self._name, self._seed, self._own = name, seed, {name: sources}
        self._names = list(dict.fromkeys([name, "pick-any", *SHIPPED, *SHIPPED_FOR_OTHER_ARMS]))
        self._notice: Caption | None = None  # is shown in place of the stage's caption
        self._has_quit = False

    def serve(self, show: Callable[[dict[str, Any]], None]) -> None:
        """Until the page asks to quit. While the stage is still, this sleeps."""
        self._show = show
        due_s = shown_s = 0.0
        while not self._has_quit:
            is_still, now_s = self.stage.is_still, time.monotonic()
            if is_still or now_s < due_s or now_s > shown_s + _LONGEST_GAP_S:
                show(self._state())
                shown_s = now_s
            self._obey_until(None if is_still else due_s)
            # Lost time is not made up for, or the arm would seem to race.
            due_s = max(due_s, time.monotonic() - _FRAME_S * (not is_still)) + _FRAME_S
            if self.stage.advance(_FRAME_S) == "run" and (outcome := self.stage.outcome):
                ending = {"outcome": outcome.name, "reason": outcome.reason}
                self.runs.append({"policy": self._name, **ending})

    def close(self) -> None:
        self.stage.close()

    def _obey_until(self, due_s: float | None) -> None:
        """With no time, it waits for one message."""
        while not self._has_quit:
            try:
                wait_s = None if due_s is None else max(due_s - time.monotonic(), 0.0)
                message, due_s = self.inbox.get(timeout=wait_s), due_s or 0.0
            except Empty:
                return
            try:
                self._notice = None
                self._obey(Request.model_validate_json(message))
            except (T2rdError, ValueError) as error:
                self._notice = Caption("bad", "That did not work", sentence(str(error)))

    def _obey(self, request: Request) -> None:
        stage = self.stage
        match request.do:
            case "point":
                stage.point_at(request.place)
            case "run":
                stage.run()
            case "stop":
                stage.stop()
            case "new_scene":
                stage.new_scene()
            case "calibrate":
                stage.calibrate()
            case "camera":
                stage.move_camera(request.bearing_deg)
            case "scenery" if request.name in SCENERIES:
                stage.change_look(SCENERIES[request.name])
            case "policy" if request.name in self._names:
                self._load(request.name)
            case "quit":
                self._has_quit = True
            case _:
                raise InputError(f"there is no {request.do} {request.name!r}")

    def _load(self, name: str) -> None:
        """Each policy has a cell of its own. If it does not load, the old one stays."""
        caption = Caption("busy", f"Loading {name}", "Its cell is being built.")
        self._show(self._state() | {"caption": caption._asdict(), "policy": name})
        stage = Stage(Policy(name, "cpu"), self.stage.look, self._seed, **self._own.get(name, {}))
        self.stage.close()
        self.stage, self._name = stage, name

    def _state(self) -> dict[str, Any]:
        stage, is_pointed = self.stage, self.stage.policy.is_pointed
        is_idle, has_stand = stage.motion is None, not stage.robot.camera.on_wrist
        return {
            "view": _as_url(stage.view(_VIEW_PX)),
            "panels": {name: _as_url(image) for name, image in stage.panels().items()},
            "reach": stage.reach().tolist() if is_pointed else [],
            "points": stage.points,
            "caption": (self._notice or caption_of(stage))._asdict(),
            "policy": self._name,
            "policies": self._names,
            "is_pointed": is_pointed,
            "sceneries": {name: look == stage.look for name, look in SCENERIES.items()},
            "bearing_deg": stage.camera_deg,
            "can": {
                "point": is_idle and is_pointed,
                "run": is_idle and (bool(stage.points) or not is_pointed),
                "stop": not is_idle or bool(stage.points),
                "calibrate": is_idle and has_stand,
                "camera": has_stand,
            },
        }


def _as_url(rgb: np.ndarray) -> str:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 88])
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
