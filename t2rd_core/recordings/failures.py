"""Keeps the last seconds of a run, and has them saved if it fails."""

from __future__ import annotations

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from t2rd_core.arms.settings import ArmSettings
from t2rd_core.cameras.perception import Decision
from t2rd_core.files import user_path
from t2rd_core.motion.targets import Command
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.outcome import Outcome
from t2rd_core.runtime.robot import RobotSpec

KEPT_S = 10.0
NOWHERE, FOLDER_VARIABLE, USUAL_FOLDER = "none", "T2RD_RECORDINGS", "~/.t2rd/failures"
_LEAST_SIDE_PX, _MOST_IMAGE_BYTES = 240, 64_000_000
_MOST_LOOKS, _MOST_TICKS = 300, 10_000  # for a clock that stands still
_MOST_SAVES, _SAVING_S = 2, 120.0  # so that a disk that hangs costs bounded memory
_log = logging.getLogger(__name__)


class Look(NamedTuple):
    time_s: float
    images: dict[str, np.ndarray]  # by input
    decision: Decision
    tool_position_m: np.ndarray | None
    joints: Mapping[str, float]


class Tick(NamedTuple):
    time_s: float
    command: Command | None
    joints: Mapping[str, float]
    force_n: np.ndarray | None


class Run(NamedTuple):
    """What holds for the whole of a recording."""

    outcome: str
    reason: str
    values: Mapping[str, object]
    robot: RobotSpec
    arm: ArmSettings | None
    lenses: Mapping[str, Lens | None]
    urdf: str | bytes | None


class Failure(NamedTuple):
    run: Run
    looks: list[Look]
    ticks: list[Tick]
    to_wall_s: float  # added to a time above, it gives Unix time
    path: Path
    most_folder_bytes: float


def folder_for(given: str | None, is_simulated: bool) -> Path | None:
    """A simulated arm's failures are kept only on request."""
    name = given or (NOWHERE if is_simulated else os.environ.get(FOLDER_VARIABLE) or USUAL_FOLDER)
    return None if name.lower() == NOWHERE else user_path(name).absolute()


class FailureRecorder:
    """Its owner holds the lock, except around `reduced` and `wait`."""

    def __init__(self, folder: Path, most_mb: float) -> None:
        self._folder, self._most_bytes = folder, most_mb * 1e6
        self._looks: deque[Look] = deque()
        self._ticks: deque[Tick] = deque(maxlen=_MOST_TICKS)
        self._image_bytes = 0
        self._joints: Mapping[str, float] = {}
        self._force_n: np.ndarray | None = None
        self._saves: list[threading.Thread] = []

    def note_joints(self, positions: Mapping[str, float]) -> None:
        self._joints = {**self._joints, **positions}

    def note_force(self, force_n: np.ndarray) -> None:
        self._force_n = force_n

    def note_tick(self, time_s: float, command: Command | None) -> None:
        self._ticks.append(Tick(time_s, command, self._joints, self._force_n))
        while self._ticks[0].time_s < time_s - KEPT_S:
            self._ticks.popleft()

    def note_look(
        self,
        time_s: float,
        images: dict[str, np.ndarray],
        decision: Decision,
        tool_position_m: np.ndarray | None,
    ) -> None:
        """Nobody may write to `images` again."""
        small = replace(
            decision,
            image=decision.image.copy(),  # of the policy's own size, it is the caller's array
            other_images={name: image.copy() for name, image in decision.other_images.items()},
            outline_maps=None,
            outline=decision.outline and replace(decision.outline),  # without what it has cached
        )
        self._looks.append(look := Look(time_s, images, small, tool_position_m, self._joints))
        self._image_bytes += _bytes_of(look)
        while len(self._looks) > 1 and (
            self._looks[0].time_s < time_s - KEPT_S
            or self._image_bytes > _MOST_IMAGE_BYTES
            or len(self._looks) > _MOST_LOOKS
        ):
            self._image_bytes -= _bytes_of(self._looks.popleft())

    def clear(self) -> None:
        self._looks.clear()
        self._ticks.clear()
        self._image_bytes = 0

    def conclude(
        self, outcome: Outcome | None, now_s: float, describe: Callable[[Outcome], Run]
    ) -> Path | None:
        """For a tick with no run under way. Gives the name of the file, if one has just failed."""
        has_failed = self._looks and outcome and outcome.name not in ("arrived", "disabled")
        path = self._save(describe(outcome), now_s) if outcome and has_failed else None
        self.clear()
        return path

    def _save(self, run: Run, now_s: float) -> Path | None:
        """Returns at once, with the name that the file will have."""
        self._saves = [thread for thread in self._saves if thread.is_alive()]
        if len(self._saves) >= _MOST_SAVES:
            _log.warning("this failure is not recorded, since earlier ones are still being saved")
            return None
        stamp = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H-%M-%S-%fZ")
        path = self._folder / f"{stamp}_{run.outcome}.mcap"
        kept = (list(self._looks), list(self._ticks))
        failure = Failure(run, *kept, time.time() - now_s, path, self._most_bytes)
        self._saves.append(threading.Thread(target=_save, args=(failure,), name="recording"))
        self._saves[-1].start()
        return path

    def wait(self, timeout_s: float = _SAVING_S) -> None:
        """For the files that are being saved."""
        for thread in list(self._saves):
            thread.join(timeout_s)


def reduced(rgb: np.ndarray) -> np.ndarray:
    """Halved as the policy's own input is, which takes a fraction of the time of compressing."""
    while min(rgb.shape[:2]) >= 2 * _LEAST_SIDE_PX:
        height_px, width_px = rgb.shape[0] // 2, rgb.shape[1] // 2
        even = rgb[: 2 * height_px, : 2 * width_px]
        rgb = cv2.resize(even, (width_px, height_px), interpolation=cv2.INTER_AREA)
    return rgb


def _bytes_of(look: Look) -> int:
    return sum(image.nbytes for image in look.images.values())


def _lower_priority(pid: int) -> None:
    if sys.platform == "linux":  # it would inherit the real-time priority of a node under chrt
        os.sched_setscheduler(pid, os.SCHED_OTHER, os.sched_param(0))
    os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, 0) + 10)


def _save(failure: Failure) -> None:
    """In a process of its own, since a thread would compete with the control loop for the GIL."""
    try:
        with subprocess.Popen(
            [sys.executable, "-m", "t2rd_core.recordings.failure_files"],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=Path(__file__).parents[2],  # `-m` imports from there, and not the user's folder
            start_new_session=True,  # or the Ctrl-C that follows a failure would end it
        ) as writer:
            assert writer.stdin is not None
            _lower_priority(writer.pid)
            with suppress(BrokenPipeError):  # it has said why
                pickle.dump(failure, writer.stdin, pickle.HIGHEST_PROTOCOL)
            try:
                said = writer.communicate(timeout=_SAVING_S)[1].decode(errors="replace")
            finally:
                writer.kill()
        problem = writer.returncode and (said.strip().rpartition("\n")[2] or "its writer was ended")
    except (OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    if problem:
        _log.warning("cannot save the failed run as %s: %s", failure.path, problem)
