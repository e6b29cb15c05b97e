"""Run a policy over recorded frames as the node would, and write down what it wanted."""

from __future__ import annotations

import csv
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from t2rd_core.errors import InputError
from t2rd_core.runtime import familiarity
from t2rd_core.runtime.annotation import annotate
from t2rd_core.runtime.encodings import BadFrame
from t2rd_core.runtime.perception import Decision, Pacer, Perception
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.recordings import Frame
from t2rd_core.runtime.video import VideoWriter

CSV_NAME, VIDEO_NAME = "commands.csv", "annotated.mp4"
COLUMNS = ("time_s", "vx_m_s", "vy_m_s", "vz_m_s", "warning")


@dataclass
class Summary:
    frames: int = 0
    commands: int = 0
    warnings: Counter[str] = field(default_factory=Counter)  # text -> frames


def replay(policy: Policy, frames: Iterable[Frame], folder: Path) -> Summary:
    """Leaves both files in `folder`, or neither."""
    for name in (CSV_NAME, VIDEO_NAME):
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already; choose another folder with --out")
    perception, summary = Perception(policy), Summary()
    robot = perception.robot
    with tempfile.TemporaryDirectory() as scratch:
        with (
            Path(scratch, CSV_NAME).open("w", newline="") as table,
            VideoWriter(Path(scratch, VIDEO_NAME), robot.control_rate_hz) as video,
        ):
            rows = csv.writer(table)
            rows.writerow(COLUMNS)
            for frame, decision in _decisions(perception, frames, summary):
                oddity = familiarity.find_unfamiliar(decision.image, robot.goal_rgb)
                if oddity:
                    summary.warnings[familiarity.WARNINGS[oddity]] += 1
                numbers = (frame.time_s, *decision.velocity_m_s)
                rows.writerow([*(f"{number:.4f}" for number in numbers), oddity or ""])
                caption = f"{frame.time_s:.1f} s  {oddity or ''}"
                video.write(annotate(decision, robot, caption, frame.tool_position_m))
        if not summary.commands:
            raise InputError(
                f"no frame could be used: {next(iter(summary.warnings), 'none found')}"
            )
        folder.mkdir(parents=True, exist_ok=True)
        for name in (CSV_NAME, VIDEO_NAME):
            shutil.move(Path(scratch, name), folder / name)
    return summary


def _decisions(
    perception: Perception, frames: Iterable[Frame], summary: Summary
) -> Iterator[tuple[Frame, Decision]]:
    pacer = Pacer(perception.robot.control_rate_hz)
    for frame in frames:
        summary.frames += 1
        if not pacer.accepts(frame.time_s):
            continue
        if perception.policy.needs_tool_position and frame.tool_position_m is None:
            summary.warnings["the policy needs the tool's position; give a bag and --arm"] += 1
            continue
        perception.lens = frame.lens
        if report := perception.lens_warning():
            summary.warnings[report] += 1
        try:
            decision = perception.decide(frame.decode(), frame.time_s, frame.tool_position_m)
        except BadFrame as error:
            summary.warnings[f"dropped: {error}"] += 1
            continue
        summary.commands += 1
        yield frame, decision
