"""The findings of `t2rd doctor`: plain functions of a snapshot of the ROS graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from t2rd_core.arms.settings import COMMAND_TYPES, ArmSettings
from t2rd_core.cameras.encodings import IMAGE_TYPES
from t2rd_core.control.visibility import loss_of
from t2rd_core.errors import Problem
from t2rd_core.runtime.lens import FOV_SLACK_DEG, Lens, narrow_lens_report
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.safety import IMAGE_TIMEOUT_S, JOINT_TIMEOUT_S, OTHER_CLOCK_S
from t2rd_core.runtime.spec import CONFIDENCE_NAMES, IN_VIEW

# For a policy file that carries no measured tolerance: the longest delay in default training.
DEFAULT_DELAY_S = 0.2
WRENCH_TYPE = "geometry_msgs/msg/WrenchStamped"
_MAX_EARLY_S = 0.05
_MAX_LOST_SHARE = 0.1
_RATE_SLACK = 0.9


@dataclass(frozen=True)
class Endpoint:
    node: str
    type_name: str
    reliable: bool = True
    latched: bool = False


@dataclass
class Topic:
    name: str
    publishers: list[Endpoint] = field(default_factory=list)
    subscribers: list[Endpoint] = field(default_factory=list)
    arrivals_s: list[float] = field(default_factory=list)  # on the doctor's ROS clock
    stamps_s: list[float] = field(default_factory=list)

    @property
    def delay_s(self) -> float | None:
        """From stamp to arrival. None if the messages have no stamps."""
        has_stamps = any(self.stamps_s)
        return float(np.median(np.subtract(self.arrivals_s, self.stamps_s))) if has_stamps else None

    @property
    def intervals_s(self) -> np.ndarray:
        """Between messages as they were sent or, where stamps do not tell, as they arrived."""
        by_stamp = np.diff(self.stamps_s)
        return by_stamp if (by_stamp > 0).all() else np.diff(self.arrivals_s)

    @property
    def rate_hz(self) -> float:
        """Of the messages that got through."""
        span_s = self.intervals_s.sum()
        return float(len(self.intervals_s) / span_s) if span_s > 0 else 0.0


@dataclass
class ArmSnapshot:
    settings: ArmSettings
    joint_states: Topic
    description: Topic
    command: Topic
    joints_heard: set[str] = field(default_factory=set)  # those with a finite position
    description_problem: Problem | str | None = None
    controller_parameters: Mapping[str, object] = field(default_factory=dict)
    controller_problem: Problem | None = None
    jump: str | None = None  # what was seen of joint states that leap
    tool_position_m: np.ndarray | None = None  # by the joints, with z from the table top
    wrench: Topic | None = None  # its arrivals are those with a force
    gripper_heard: bool = False  # its joint, on either topic
    gripper_problem: Problem | None = None
    force_notice: str | None = None  # of a gripper that ignores gripper_effort


@dataclass
class Snapshot:
    robot: RobotSpec
    tolerance: Mapping[str, float]
    images: Topic
    camera_index: int = 0  # among the robot's cameras
    image_topics: list[str] = field(default_factory=list)
    rgb: np.ndarray | None = None  # the newest image
    image: str = ""  # such as "640x480 rgb8"
    image_problem: Problem | str | None = None
    lens: Lens | None = None
    lens_problem: Problem | str | None = None
    arm: ArmSnapshot | None = None
    confidence: np.ndarray | None = None  # these three of a policy that tells what it sees
    offset_confidence: np.ndarray | None = None
    seen_tool_error_m: float | None = None


@dataclass(frozen=True)
class Finding:
    check: str
    problem: str
    remedy: str

    @classmethod
    def of(cls, check: str, problem: Problem | str, place: str = "") -> Finding:
        problem = problem if isinstance(problem, Problem) else Problem(problem)
        return cls(check, place + problem.cause, problem.remedy or "check the publisher")


def examine(snapshot: Snapshot) -> list[Finding]:
    findings = [*_camera(snapshot), *_field_of_view(snapshot), *_qos(snapshot.images)]
    if snapshot.arm:
        findings += [*_joints(snapshot.arm), *_description(snapshot.arm), *_listener(snapshot.arm)]
        findings += [*_wrench(snapshot.arm), *_gripper(snapshot.arm, snapshot.robot)]
    findings += _sight(snapshot)
    return findings


def notices(snapshot: Snapshot) -> list[str]:
    """What is worth knowing, but stops nothing."""
    if (arm := snapshot.arm) is None:
        return []
    found = [arm.force_notice] if arm.force_notice else []
    if not (arm.settings.needs_wrench or (arm.wrench and arm.wrench.arrivals_s)):
        found.append("no force reading comes, so only the joints will show contact")
    return found


def _camera(snapshot: Snapshot) -> Iterator[Finding]:
    images = snapshot.images
    if not any(publisher.type_name in IMAGE_TYPES for publisher in images.publishers):
        others = ", ".join(snapshot.image_topics)
        yield Finding(
            "no_publisher",
            f"nobody publishes images on {images.name}",
            f"choose one of the image topics that exist: {others}"
            if others
            else "there is no image topic at all; start the driver, and compare ROS_DOMAIN_ID",
        )
        return
    if snapshot.image_problem:
        yield Finding.of("encoding", snapshot.image_problem, f"on {images.name}, ")
    yield from _timing(images, max(snapshot.robot.control_rate_hz, 1 / IMAGE_TIMEOUT_S))
    yield from _stamps(images, snapshot.tolerance.get("delay_s", DEFAULT_DELAY_S))


def _timing(images: Topic, needed_hz: float) -> Iterator[Finding]:
    intervals_s = images.intervals_s
    # The shorter intervals show the camera's own period; a longer one spans frames that were lost.
    period_s = float(np.quantile(intervals_s, 0.25)) if len(intervals_s) else 0.0
    if period_s > 0 and 1 / period_s >= needed_hz * _RATE_SLACK:
        sent = np.maximum(1, np.round(intervals_s / period_s)).sum()
        lost_share, gap_s = 1 - len(intervals_s) / sent, intervals_s.max()
        if lost_share > _MAX_LOST_SHARE or gap_s > IMAGE_TIMEOUT_S:
            yield Finding(
                "lost_frames",
                f"{lost_share:.0%} of the frames on {images.name} are lost, and the longest gap is "
                f"{gap_s:.2f} s (the arm stops at {IMAGE_TIMEOUT_S} s)",
                "make the publisher reliable, lower the resolution or use the compressed topic",
            )
    else:
        yield Finding(
            "rate",
            f"{images.name} brings {images.rate_hz:.1f} Hz, and the policy needs {needed_hz:g} Hz",
            "raise the driver's frame rate; auto-exposure lowers it in dim light",
        )


def _stamps(images: Topic, tolerated_s: float) -> Iterator[Finding]:
    delay_s = images.delay_s
    if delay_s is None:
        return
    if abs(delay_s) > OTHER_CLOCK_S:
        yield _mixed_clocks(images)
    elif delay_s > tolerated_s:
        yield Finding(
            "stamp_offset",
            f"frames arrive {delay_s:.2f} s after their stamps, and the policy stands a delay of "
            f"{tolerated_s:g} s",
            "shorten the camera's queues, or synchronise its computer's clock if only that is off",
        )
    elif delay_s < -_MAX_EARLY_S:
        yield Finding(
            "stamp_offset",
            f"frames are stamped {-delay_s:.2f} s in the future",
            "synchronise the computers' clocks, with chrony for example",
        )


def _mixed_clocks(topic: Topic) -> Finding:
    return Finding(
        "mixed_clocks",
        f"{topic.name} is stamped by another clock: {topic.stamps_s[-1]:.0f} s, against "
        f"{topic.arrivals_s[-1]:.0f} s here",
        "give every node the same use_sim_time (--use-sim-time here); Servo runs away on a mix",
    )


def _field_of_view(snapshot: Snapshot) -> Iterator[Finding]:
    if snapshot.lens_problem:
        yield Finding.of("field_of_view", snapshot.lens_problem)
    elif snapshot.lens:
        if doubt := snapshot.lens.doubt:
            yield Finding("field_of_view", doubt, "calibrate at the resolution in use")
        # A wider lens is cropped to fit, so only a shortfall is an error.
        slack_deg = snapshot.tolerance.get("fov_error_deg", FOV_SLACK_DEG)
        trained = snapshot.robot.cameras[snapshot.camera_index]
        if report := narrow_lens_report(snapshot.lens, trained.fov_deg, slack_deg):
            yield Finding(
                "field_of_view",
                f"{report} and stands an error of {slack_deg:g}",
                "use a wider lens, or a 4:3 mode, which often shows more height than 16:9",
            )


def _qos(topic: Topic) -> Iterator[Finding]:
    for reader in topic.subscribers:
        for writer in topic.publishers:
            if (reader.reliable and not writer.reliable) or (reader.latched and not writer.latched):
                wanted = "transient local" if reader.latched and not writer.latched else "reliable"
                yield Finding(
                    "qos",
                    f"{reader.node} gets nothing from {writer.node} on {topic.name}, because it "
                    f"demands {wanted} QoS",
                    f"make the publisher {wanted}, or drop that demand from the subscriber",
                )
                return


def _joints(arm: ArmSnapshot) -> Iterator[Finding]:
    states = arm.joint_states
    missing = [name for name in arm.settings.joint_names if name not in arm.joints_heard]
    if not states.publishers:
        remedy = "start the arm's driver, or correct joint_states_topic"
        yield Finding("no_publisher", f"nobody publishes on {states.name}", remedy)
    elif missing:
        heard = ", ".join(sorted(arm.joints_heard)) or "none"
        yield Finding(
            "joint_names",
            f"{states.name} gives no position for {', '.join(missing)}",
            f"correct joint_names in the arm's settings; the joints that it does give: {heard}",
        )
    elif states.rate_hz < 2 / JOINT_TIMEOUT_S:
        problem = f"{states.name} brings only {states.rate_hz:.1f} Hz"
        yield Finding("rate", problem, "publish joint states at 30 Hz or more")
    if abs(states.delay_s or 0.0) > OTHER_CLOCK_S:
        yield _mixed_clocks(states)
    elif (states.delay_s or 0.0) > arm.settings.max_joint_age_s:
        problem = f"{states.name} arrives {states.delay_s:.2f} s after its stamps"
        yield Finding("late_joints", problem, "shorten its way, or synchronise the clocks")
    if arm.jump:
        names = ", ".join(publisher.node for publisher in states.publishers)
        yield Finding(
            "joint_jump", arm.jump, f"of {names}, only the driver may report these joints"
        )


def _wrench(arm: ArmSnapshot) -> Iterator[Finding]:
    if (topic := arm.wrench) is None or not (topic.publishers or arm.settings.needs_wrench):
        return
    if not any(publisher.type_name == WRENCH_TYPE for publisher in topic.publishers):
        remedy = "start the sensor's broadcaster, or correct wrench_topic"
        yield Finding("no_publisher", f"nobody publishes {WRENCH_TYPE} on {topic.name}", remedy)
    elif topic.rate_hz < _RATE_SLACK / TICK_S:
        problem = f"{topic.name} brings a force at only {topic.rate_hz:.1f} Hz"
        yield Finding("rate", problem, f"publish it at {1 / TICK_S:g} Hz or more, and not as NaN")
    elif arm.settings.max_joint_age_s < (topic.delay_s or 0.0) < OTHER_CLOCK_S:
        problem = f"{topic.name} arrives {topic.delay_s:.2f} s after its stamps"
        yield Finding("stale_wrench", problem, "shorten its way, or synchronise the clocks")


def _gripper(arm: ArmSnapshot, robot: RobotSpec) -> Iterator[Finding]:
    if arm.gripper_problem:
        yield Finding.of("gripper", arm.gripper_problem)
    if robot.jaws and arm.settings.gripper_reports_at_rest and not arm.gripper_heard:
        topic = arm.settings.gripper_states_topic or arm.settings.joint_states_topic
        problem = f"{topic} gives no position for {arm.settings.gripper_joint_for(robot)}"
        yield Finding("stale_gripper", problem, "correct gripper_joint or gripper_states_topic")


def _description(arm: ArmSnapshot) -> Iterator[Finding]:
    topic = arm.description
    if not topic.publishers:
        remedy = "start robot_state_publisher, or correct robot_description_topic"
        yield Finding("no_publisher", f"nobody publishes on {topic.name}", remedy)
    elif arm.description_problem:
        yield Finding.of("robot_description", arm.description_problem)
    elif not any(publisher.latched and publisher.reliable for publisher in topic.publishers):
        problem = f"{topic.name} is not latched, so the policy node never gets it"
        yield Finding("qos", problem, "publish it as reliable and transient local")


def _listener(arm: ArmSnapshot) -> Iterator[Finding]:
    wanted, command = COMMAND_TYPES[arm.settings.output], arm.command
    if arm.controller_problem:
        yield Finding.of("controller", arm.controller_problem)
    senders = {writer.node for writer in command.publishers}  # a policy node also listens
    readers = [reader for reader in command.subscribers if reader.node not in senders]
    listeners = [reader for reader in readers if reader.type_name == wanted]
    if listeners:
        yield from _qos(Topic(command.name, [Endpoint("the policy node", wanted)], listeners))
        return
    others = ", ".join(sorted({reader.type_name for reader in readers}))
    yield Finding(
        "no_listener",
        f"nobody listens for {wanted} on {command.name}",
        f"its listeners want {others}; change `output` in the arm's settings"
        if others
        else "start the controller or Servo (`ros2 control list_controllers`), or correct "
        "command_topic",
    )


def _sight(snapshot: Snapshot) -> Iterator[Finding]:
    confidence = np.ones(2) if snapshot.confidence is None else snapshot.confidence
    for name, level in zip(CONFIDENCE_NAMES, confidence, strict=True):
        is_pointed_at = name == "goal" and snapshot.robot.fingers  # so it need not be a known one
        if level < IN_VIEW and not is_pointed_at:
            loss = loss_of(name, snapshot.robot, snapshot.offset_confidence)
            problem = f"{loss.detail}; its confidence is {level:.2f}"
            yield Finding(loss.cause, problem, "bring it into view, and look at ~/debug_image")
    error_m, arm = snapshot.seen_tool_error_m, snapshot.arm
    if arm and error_m and confidence[0] >= IN_VIEW and error_m > arm.settings.max_tool_error_m:
        yield Finding(
            "camera_moved",
            f"the policy sees the tool {1000 * error_m:.0f} mm from where the joints put it",
            "run `t2rd calibrate`, and check base_frame",
        )
