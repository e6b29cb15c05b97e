"""Run a policy over recorded frames as the node would, and write down what it wanted."""

from __future__ import annotations

import csv
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from t2rd_core.cameras import image_checks
from t2rd_core.cameras.annotation import SIDE_PX, annotate
from t2rd_core.cameras.encodings import BadFrame
from t2rd_core.cameras.pairing import MAX_SKEW_S
from t2rd_core.cameras.perception import Decision, Hand, Perception, RateLimiter, robot_of
from t2rd_core.errors import InputError
from t2rd_core.files import output_path, replacing_path
from t2rd_core.geometry.pose import Pose
from t2rd_core.recordings.frames import Frame
from t2rd_core.recordings.videos import VideoWriter
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, IN_VIEW, WRIST_IMAGE, PolicySpec

CSV_NAME, VIDEO_NAME = "commands.csv", "annotated.mp4"
COLUMNS = ("time_s", "vx_m_s", "vy_m_s", "vz_m_s", "warning")  # every table begins with these
_GRIPPER_WORDS = {True: "open", False: "close", None: "keep"}


@dataclass
class Summary:
    frames: int = 0
    steps: int = 0  # the frames that the policy was run on
    commands: int = 0  # none if the recording lacks one of the policy's inputs
    warnings: Counter[str] = field(default_factory=Counter)  # text -> frames
    # These two stay empty if the policy does not say what it sees.
    seen: Counter[str] = field(default_factory=Counter)  # "tool" or "goal" -> frames
    seen_tool_error_mm: dict[str, float] = field(default_factory=dict)  # "median" and "p95"


@dataclass(frozen=True)
class Given:
    """Which of the policy's inputs a recording has."""

    cameras: Sequence[str]  # by their inputs; the first is each frame's own image
    has_arm: bool
    gripper_joint: str | None = None  # if it is not the trained one

    def lacking(self, policy: Policy) -> str:
        """What commands would need beyond this, in words."""
        needs = []
        if len(self.cameras) < len(robot_of(policy).cameras):
            needs.append("both cameras (--topic and --wrist-topic)")
        if policy.needs_tool_position and not self.has_arm:
            needs.append("the joints of a bag or a data set (--arm)")
        return " and ".join(needs)


def replay(policy: Policy, frames: Iterable[Frame], folder: Path, given: Given) -> Summary:
    """Leaves both files in `folder`, or neither."""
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
            for frame, decision in _decisions(perception, frames, given, summary, dropped):
                image = decision.other_images.get(given.cameras[0], decision.image)
                if oddity := image_checks.find_unfamiliar(image, robot.expected_rgb):
                    summary.warnings[_warning(oddity, frame)] += 1
                velocity_m_s = decision.velocity_m_s if summary.commands else [None] * 3
                row = dict(zip(COLUMNS, (frame.time_s, *velocity_m_s, oddity), strict=True))
                if robot.max_yaw_rad and summary.commands:
                    row["yaw_rad_s"] = decision.yaw_rate_rad_s
                if robot.jaws and summary.commands:
                    row["gripper"] = _GRIPPER_WORDS[decision.opens]
                row |= _sightings(policy.spec, decision, summary)
                if decision.keypoints is not None:
                    errors_mm.append(_tool_error_mm(robot, decision.keypoints, frame))
                    row["seen_tool_error_mm"] = errors_mm[-1]
                if frame.name:
                    row["picture"] = frame.name
                caption = frame.name or f"{frame.time_s:.1f} s"
                if frame.episode:
                    row["episode"], row["frame"] = map(str, frame.episode)
                    caption = "episode {}, frame {}".format(*frame.episode)
                if summary.steps == 1:
                    rows.writerow(map(_cell, row))
                rows.writerow(map(_cell, row.values()))
                drawn = annotate(
                    decision, robot, f"{caption}  {oddity or ''}", frame.tool_position_m
                )
                video.write(drawn if IMAGE in given.cameras else drawn[:, SIDE_PX:].copy())
        if not summary.steps:
            cause = max(dropped, key=dropped.__getitem__, default="none can be read")
            if len(given.cameras) > 1 and not summary.frames:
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
    if decision.wrist_keypoints is not None:
        for index, (x, y) in enumerate(decision.wrist_keypoints.tolist()):
            columns |= {f"wrist_{index}_x": x, f"wrist_{index}_y": y}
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
    given: Given,
    summary: Summary,
    dropped: Counter[str],
) -> Iterator[tuple[Frame, Decision]]:
    rate_limiter = RateLimiter(perception.robot.control_rate_hz)
    commands = not given.lacking(perception.policy)
    for frame in frames:
        summary.frames += 1
        if not rate_limiter.accepts(frame.time_s):
            continue
        if commands and perception.policy.needs_tool_position and frame.tool_position_m is None:
            dropped["the policy needs the tool's position, and the arm's joints were not read"] += 1
            continue
        hand = _hand(perception.robot, frame, given.gripper_joint) if commands else Hand()
        if hand is None:
            dropped[
                "the policy needs the gripper's joint; record it, or correct gripper_joint"
            ] += 1
            continue
        try:
            rgbs = {}
            for name, own in {given.cameras[0]: frame, **frame.others}.items():
                (view := perception.views[name]).lens = own.lens
                if report := view.lens_warning():
                    summary.warnings[report] += 1
                with view.blaming():
                    rgbs[name] = own.decode()
            if commands:
                decision = perception.decide(rgbs, frame.time_s, frame.tool_position_m, hand)
            else:
                decision = _sight(perception, rgbs, frame.time_s)
        except BadFrame as error:
            dropped[f"dropped: {error}"] += 1
            continue
        summary.steps += 1
        summary.commands += commands
        yield frame, decision


def _sight(perception: Perception, rgbs: dict[str, np.ndarray], time_s: float) -> Decision:
    """What the policy finds in these cameras' images, with no command and nothing of the others.

    The tool counts as seen if every camera shows it, and the goal if any does. So an absent camera
    shows the file's own image of a start for the first question, and nothing for the second.
    """
    policy, start_m = perception.policy, perception.robot.start_position_m
    case = policy.info.known_case
    stored = {IMAGE: case.image(policy.image_shape), **case.others(policy.spec)}
    absent = {name: stored[name][..., -3:].copy() for name in perception.views.keys() - rgbs.keys()}
    seen = perception.decide(rgbs | absent, time_s, start_m)
    if absent and seen.confidence is not None:
        dark = {name: np.zeros_like(image) for name, image in absent.items()}
        alone = perception.decide(rgbs | dark, time_s, start_m).confidence
        assert alone is not None
        seen = replace(seen, confidence=np.array([seen.confidence[0], *alone[1:]]))
    return Decision(
        seen.image,
        np.full(3, np.nan),
        seen.keypoints if IMAGE in rgbs else None,
        seen.confidence,
        {name: image for name, image in seen.other_images.items() if name in rgbs},
        wrist_keypoints=seen.wrist_keypoints if WRIST_IMAGE in rgbs else None,
    )
