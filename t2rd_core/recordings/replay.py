"""Run a policy over recorded frames as the node would, and write down what it wanted."""

from __future__ import annotations

import csv
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from t2rd_core.cameras import image_checks
from t2rd_core.cameras.annotation import annotate
from t2rd_core.cameras.encodings import BadFrame
from t2rd_core.cameras.pairing import MAX_SKEW_S
from t2rd_core.cameras.perception import Decision, Hand, Perception, RateLimiter
from t2rd_core.errors import InputError
from t2rd_core.files import output_path, replacing_path
from t2rd_core.geometry.pose import Pose
from t2rd_core.recordings.frames import Frame
from t2rd_core.recordings.videos import VideoWriter
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, IN_VIEW, PolicySpec

CSV_NAME, VIDEO_NAME = "commands.csv", "annotated.mp4"
COLUMNS = ("time_s", "vx_m_s", "vy_m_s", "vz_m_s", "warning")  # every table begins with these
_GRIPPER_WORDS = {True: "open", False: "close", None: "keep"}


@dataclass
class Summary:
    frames: int = 0
    commands: int = 0
    warnings: Counter[str] = field(default_factory=Counter)  # text -> frames
    # These two stay empty if the policy does not say what it sees.
    seen: Counter[str] = field(default_factory=Counter)  # "tool" or "goal" -> frames
    seen_tool_error_mm: dict[str, float] = field(default_factory=dict)  # "median" and "p95"


def replay(
    policy: Policy, frames: Iterable[Frame], folder: Path, gripper_joint: str | None = None
) -> Summary:
    """Leaves both files in `folder`, or neither. `gripper_joint` is the trained one if None."""
    for name in (CSV_NAME, VIDEO_NAME):
        if output_path(folder / name, [Path(name).suffix]).exists():
            raise InputError(f"{folder / name} exists already; choose another folder with --out")
    perception, summary = Perception(policy), Summary()
    robot, errors_mm = perception.robot, []
    dropped: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        with (
            Path(scratch, CSV_NAME).open(
                "w", newline="", encoding="utf-8", errors="replace"
            ) as table,
            VideoWriter(Path(scratch, VIDEO_NAME), robot.control_rate_hz) as video,
        ):
            rows = csv.writer(table)
            for frame, decision in _decisions(perception, frames, summary, dropped, gripper_joint):
                oddity = image_checks.find_unfamiliar(decision.image, robot.goal_rgb)
                if oddity:
                    summary.warnings[_warning(oddity, frame)] += 1
                values = (frame.time_s, *decision.velocity_m_s, oddity)
                row = dict(zip(COLUMNS, values, strict=True))
                if robot.max_yaw_rad:
                    row["yaw_rad_s"] = decision.yaw_rate_rad_s
                if robot.jaws:
                    row["gripper"] = _GRIPPER_WORDS[decision.opens]
                row |= _sightings(policy.spec, decision, summary)
                if decision.keypoints is not None:
                    errors_mm.append(_tool_error_mm(robot, decision.keypoints, frame))
                    row["seen_tool_error_mm"] = errors_mm[-1]
                if frame.name:
                    row["picture"] = frame.name
                if summary.commands == 1:
                    rows.writerow(map(_cell, row))
                rows.writerow(map(_cell, row.values()))
                caption = f"{frame.name or f'{frame.time_s:.1f} s'}  {oddity or ''}"
                video.write(annotate(decision, robot, caption, frame.tool_position_m))
        if not summary.commands:
            cause = max(dropped, key=dropped.__getitem__, default="none can be read")
            if len(robot.cameras) > 1 and not summary.frames:
                cause = f"the cameras have none within {MAX_SKEW_S} s of each other"
            raise InputError(f"no frame could be used: {cause.removeprefix('dropped: ')}")
        with ExitStack() as both:
            for name in (CSV_NAME, VIDEO_NAME):
                partial = both.enter_context(replacing_path(folder / name))
                shutil.copyfile(Path(scratch, name), partial)
    summary.warnings += dropped
    if known_mm := [error_mm for error_mm in errors_mm if error_mm is not None]:
        median_mm, p95_mm = np.percentile(known_mm, (50, 95)).round(1).tolist()
        summary.seen_tool_error_mm = {"median": median_mm, "p95": p95_mm}
    return summary


def _warning(oddity: str, frame: Frame) -> str:
    names_it = frame.encoding and oddity in image_checks.OF_THE_ENCODING
    return (f"in {frame.encoding!r} frames, " if names_it else "") + image_checks.WARNINGS[oddity]


def _sightings(spec: PolicySpec, decision: Decision, summary: Summary) -> dict[str, float]:
    columns = {}
    if decision.confidence is not None:
        for name, confidence in zip(spec.confidence, decision.confidence.tolist(), strict=True):
            columns[f"{name}_confidence"] = confidence
            summary.seen[name] += confidence >= IN_VIEW
    if decision.keypoints is not None:
        for name, (x, y) in zip(spec.keypoints, decision.keypoints.tolist(), strict=True):
            columns |= {f"{name}_x": x, f"{name}_y": y}
    return columns


def _tool_error_mm(robot: RobotSpec, keypoints: np.ndarray, frame: Frame) -> float | None:
    if frame.tool_position_m is None or not robot.has_tool_in_view(frame.tool_position_m):
        return None
    return 1000 * robot.seen_tool_error_m(keypoints, frame.tool_position_m)


def _cell(value: float | str | None) -> str | None:
    if isinstance(value, str):  # a spreadsheet would take such a name for a formula
        return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value
    return None if value is None else f"{value:.4f}"


def _hand(robot: RobotSpec, frame: Frame, gripper_joint: str | None) -> Hand | None:
    """None if the policy reads a gripper that the recording lacks."""
    if frame.tool is None:
        return Hand()
    yaw_rad = frame.tool.yaw_from(Pose.of((0, 0, 0), robot.flange_orientation_xyzw))
    if robot.jaws is None:
        return Hand(yaw_rad)
    position = frame.every_joint.get(gripper_joint or robot.jaws.joint)
    return None if position is None else Hand(yaw_rad, robot.jaws.opening(position))


def _decisions(
    perception: Perception,
    frames: Iterable[Frame],
    summary: Summary,
    dropped: Counter[str],
    gripper_joint: str | None,
) -> Iterator[tuple[Frame, Decision]]:
    rate_limiter = RateLimiter(perception.robot.control_rate_hz)
    for frame in frames:
        summary.frames += 1
        if not rate_limiter.accepts(frame.time_s):
            continue
        if perception.policy.needs_tool_position and frame.tool_position_m is None:
            dropped["the policy needs the tool's position; give a bag and --arm"] += 1
            continue
        if (hand := _hand(perception.robot, frame, gripper_joint)) is None:
            dropped[
                "the policy needs the gripper's joint; record it, or correct gripper_joint"
            ] += 1
            continue
        try:
            rgbs = {}
            for name, own in {IMAGE: frame, **frame.others}.items():
                (view := perception.views[name]).lens = own.lens
                if report := view.lens_warning():
                    summary.warnings[report] += 1
                with view.blaming():
                    rgbs[name] = own.decode()
            decision = perception.decide(rgbs, frame.time_s, frame.tool_position_m, hand)
        except BadFrame as error:
            dropped[f"dropped: {error}"] += 1
            continue
        summary.commands += 1
        yield frame, decision
