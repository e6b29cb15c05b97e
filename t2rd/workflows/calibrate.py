"""Measure the cameras, the table and the tool: through the running node, or from a recording."""

from __future__ import annotations

import heapq
from contextlib import ExitStack
from functools import cache, partial
from importlib.util import find_spec
from itertools import repeat
from pathlib import Path

from t2rd.workflows.options import Report, Say, UserPath, option
from t2rd.workflows.recording import RecordingOptions, urdf_for
from t2rd_core.arms.settings import PRESETS, ArmSettings, Topic, policy_for
from t2rd_core.calibration.result import TABLE, Calibration, calibration_path
from t2rd_core.calibration.samples import Samples
from t2rd_core.cameras.encodings import BadFrame
from t2rd_core.cameras.perception import robot_of
from t2rd_core.control.arm_setup import ArmSetup
from t2rd_core.errors import InputError
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_core.yaml_text import parse_yaml

_OF_THE_NODE = {"node", "home"}


class CalibrateOptions(RecordingOptions):
    """The options of `t2rd calibrate`."""

    positional = ("recording",)
    recording: UserPath | None = option(
        "A bag or a LeRobot data set with images and joints. Without one, the running node moves "
        "the arm."
    )
    out: UserPath = option("The file to write. It may replace an earlier calibration.", ..., "FILE")
    node: Topic = option("The policy node's name.", "/t2rd_policy", "NAME")
    home: bool = option("Have the node home the arm afterwards, so that a run can start.", False)
    model: str = option("The policy that finds the tool in a recording.", "reach", "POLICY")
    arm: str | None = option(
        f"The recorded arm's file, or one of the presets {', '.join(PRESETS)}. The default is the "
        "policy's own arm, with a table of unknown height.",
        None,
        "FILE",
    )
    urdf: UserPath | None = option(
        "The arm's description. The default is the bag's, or else the trained arm's.", None, "FILE"
    )
    wrist_topic: str | None = option("The wrist camera of a recording.", None, "TOPIC")


def calibrate(options: CalibrateOptions, say: Say) -> Report:
    path = calibration_path(options.out)
    given = options.model_fields_set - {"out", "recording"}
    if unused := sorted(given & _OF_THE_NODE if options.recording else given - _OF_THE_NODE):
        needed = "the running node, and no recording" if options.recording else "a recording"
        raise InputError(f"--{unused[0].replace('_', '-')} is for {needed}")
    if options.recording:
        calibration, problem = _from_recording(options, options.recording, say), None
        calibration.save(path)
    else:
        calibration, problem = _from_node(options, path, say)
    report = {"file": str(path), "summary": str(calibration), "problem": problem}
    return report | calibration.to_dict()


def _from_node(options: CalibrateOptions, path: Path, say: Say) -> tuple[Calibration, str | None]:
    if find_spec("rclpy") is None:
        raise InputError("without a recording this needs ROS 2; source its setup.bash first")
    from t2rd_ros.remote import remote_node

    with remote_node(options.node) as node:
        say("The arm now moves for up to a minute. Ctrl-C stops it.")
        text, problem = node.calibrate()
        calibration = Calibration.from_dict(parse_yaml(text.encode(), path), options.node)
        calibration.save(path)
        if options.home and not problem:
            say(f"Wrote {path}. The arm now goes home.")
            node.home()
    return calibration, problem


def _from_recording(options: CalibrateOptions, recording: Path, say: Say) -> Calibration:
    from t2rd_core.recordings.frames import read_frames

    policy = Policy(policy_for(str(options.model), options.arm), "cpu")
    warn = cache(lambda text: say(f"Warning: {text}."))
    robot = robot_of(policy)
    if robot.camera.on_wrist:
        raise InputError(f"calibrating needs a fixed camera, and {policy.path} has none")
    if options.wrist_topic and not robot.wrist_camera:
        raise InputError("--wrist-topic needs a --model with two cameras, such as pick")
    setup = ArmSetup(options.arm or "sim", robot, {} if options.arm else {"output": "trajectory"})
    topics = {IMAGE: options.topic} | (
        {WRIST_IMAGE: options.wrist_topic} if options.wrist_topic else {}
    )
    names = setup.settings.joint_names
    read = partial(read_frames, joint_names=names, warn=warn, joint_unit=options.joint_unit)
    streams = [zip(read(recording, topic, None), repeat(name)) for name, topic in topics.items()]
    samples = Samples()
    for frame, camera in heapq.merge(*streams, key=lambda item: item[0].time_s):
        if frame.joints_rad is not None:
            samples.add_joints(frame.time_s, frame.joints_rad)
            try:
                if samples.wants_image(camera, frame.time_s):
                    samples.add_image(camera, frame.time_s, frame.decode(), frame.lens)
            except BadFrame as error:
                warn(f"frames are dropped: {error}")
    if not samples.shots[IMAGE]:
        raise InputError(f"{recording} has no usable images with positions of {', '.join(names)}")
    setup.describe(_description(options, recording, policy, setup.settings))
    knows_table = bool(options.arm) and TABLE not in setup.unknown
    solver = setup.solver(policy, knows_table)
    solver.survey(samples)
    return solver.finish(samples)


def _description(
    options: CalibrateOptions, recording: Path, policy: Policy, arm: ArmSettings
) -> str | bytes:
    if urdf := urdf_for(recording, options.urdf, policy) or _of_bag(recording, arm):
        return urdf
    if find_spec("mujoco") is None or not arm.is_trained_arm(robot_of(policy)):
        raise InputError(f"{recording} lacks {arm.robot_description_topic}; give --urdf FILE")
    from t2rd_sim.factory import rebuild_cell

    return rebuild_cell(policy.info, folder=policy.path.parent).arm.urdf()


def _of_bag(recording: Path, arm: ArmSettings) -> str | None:
    from t2rd_core.recordings.bag_files import absolute_topic
    from t2rd_core.recordings.bags import METADATA_NAME, Bag, find_bag_files

    path = recording.parent if recording.name == METADATA_NAME else recording
    wanted = (absolute_topic(arm.robot_description_topic), "std_msgs/msg/String")
    with ExitStack() as stack:
        bag = Bag(find_bag_files(path, warn=str), stack, warn=str)  # it has been warned of
        topics = {topic for topic in bag.topics if (topic.name, topic.type_name) == wanted}
        return (
            next((message.data for _, _, message in bag.messages(topics)), None) if topics else None
        )
