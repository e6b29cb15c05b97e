"""Read the live ROS graph and say what would go wrong."""

from __future__ import annotations

import timeit
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.util import find_spec
from typing import Annotated, Any

import numpy as np

from t2rd.workflows.options import CommandOptions, Report, UserPath, one_of, option
from t2rd_core.arms.settings import PRESETS, ArmSettings, Topic, policy_for
from t2rd_core.calibration.result import Calibration
from t2rd_core.calibration.views import apply_calibration
from t2rd_core.cameras.perception import Hand, Perception, robot_of
from t2rd_core.control import diagnostics
from t2rd_core.control.arm_setup import ArmSetup
from t2rd_core.errors import InputError, T2rdError
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.providers import DEVICES, PROVIDERS, is_installed
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import CONFIDENCE_NAMES, IMAGE

_WORTH_CHANGING = 0.8  # of the time that the chosen device takes


class DoctorOptions(CommandOptions):
    """The options of `t2rd doctor`."""

    model: str = option(
        "A policy file, a run folder, or a shipped policy such as reach.", "reach", "POLICY"
    )
    image_topic: Topic = option("The camera's image topic.", "image", "TOPIC")
    wrist_image_topic: Topic | None = option(
        "The image topic of a second camera. The default is wrist/image.", None, "TOPIC"
    )
    arm: str | None = option(f"An arm file, or one of the presets {', '.join(PRESETS)}.")
    calibration: UserPath | None = option("A file that `t2rd calibrate` wrote.", None, "FILE")
    device: Annotated[str, one_of(*DEVICES)] = option(
        "Where the policy runs.", "auto", "|".join(DEVICES)
    )
    seconds: float = option("How many seconds to listen for.", 3, ge=1, le=600)
    namespace: Topic | None = option("The policy node's namespace, such as /t2rd_sim.")
    use_sim_time: bool = option("Follow /clock, as under Gazebo or while a bag plays.", False)


def doctor(options: DoctorOptions) -> Report:
    if find_spec("rclpy") is None:
        raise InputError("doctor needs ROS 2; run `source /opt/ros/$ROS_DISTRO/setup.bash` first")
    from t2rd_ros.survey import survey

    policy = Policy(policy_for(str(options.model), options.arm), "cpu")
    robot = robot_of(policy)
    if options.wrist_image_topic and not robot.wrist_camera:
        raise InputError("--wrist-image-topic is for a second camera, and this policy has only one")
    snapshot = diagnostics.Snapshot(
        robot, policy.info.tolerance, diagnostics.Topic(options.image_topic)
    )
    findings = []
    try:
        policy = Policy(policy.path, options.device)
        provider = policy.provider
    except InputError as error:
        provider, problem = "none", f"the device {options.device} was demanded, and does not load"
        findings.append(diagnostics.Finding(options.device, problem, str(error)))
    calibration = Calibration.load(options.calibration) if options.calibration else None
    settings = _load_arm(options.arm, robot, calibration) if options.arm else None
    perception = Perception(policy)
    if calibration and (unfit := apply_calibration(perception, calibration, settings)):
        remedy = "after moving the camera, run `t2rd calibrate` again"
        findings.append(diagnostics.Finding("calibration", unfit, remedy))
    listening = (options.seconds, options.namespace or "/", options.use_sim_time)
    survey(snapshot, settings, *listening)
    _look(snapshot, perception)

    findings = diagnostics.examine(snapshot) + findings
    chosen, times_ms = _time_devices(policy)
    measured = {
        "provider": provider,
        "inference_ms": times_ms[chosen],
        **{f"inference_{device}_ms": time_ms for device, time_ms in times_ms.items()},
        **_measurements(snapshot),
    }
    for index, camera in enumerate(robot.cameras[1:], 1):
        given = options.wrist_image_topic if camera is robot.wrist_camera else None
        topic = diagnostics.Topic(given or camera.topic_prefix + IMAGE)
        other = diagnostics.Snapshot(robot, policy.info.tolerance, topic, index)
        survey(other, None, *listening)
        findings += [
            replace(x, problem=camera.blamed(x.problem)) for x in diagnostics.examine(other)
        ]
        measured |= {f"{camera.label}_{name}": x for name, x in _measurements(other).items()}
    notices = diagnostics.notices(snapshot) + device_advice(chosen, times_ms)
    return {"findings": list(map(asdict, findings)), "notices": notices, "measured": measured}


def device_advice(chosen: str, times_ms: dict[str, float]) -> list[str]:
    fastest = min(times_ms, key=times_ms.__getitem__)
    if times_ms[fastest] > _WORTH_CHANGING * times_ms[chosen]:
        return []
    return [
        f"the policy takes {times_ms[fastest]:.1f} ms on {fastest} and {times_ms[chosen]:.1f} ms "
        f"on {chosen}, so launch the node with device:={fastest}"
    ]


def _time_devices(policy: Policy) -> tuple[str, dict[str, float]]:
    """The policy's own device, and the time of a call on each device that loads."""
    (chosen,) = (device for device in PROVIDERS if PROVIDERS[device] == policy.provider)
    times_ms = {}
    for device in filter(is_installed, PROVIDERS):
        with suppress(T2rdError):
            loaded = policy if device == chosen else Policy(policy.path, device)
            times_ms[device] = _inference_ms(loaded)
    return chosen, times_ms


def _load_arm(name: str, robot: RobotSpec, calibration: Calibration | None) -> ArmSettings:
    """What a preset leaves to the user is taken to be as in training."""
    setup = ArmSetup(name, robot, {"allow_other_arm": True} if name in PRESETS else {})
    if calibration:
        setup.correct(calibration)
    if setup.refusal and name not in PRESETS:
        raise InputError(f"{name}: {setup.refusal}")
    return setup.settings


def _look(snapshot: diagnostics.Snapshot, perception: Perception) -> None:
    """Run the policy on the newest image."""
    robot, spec = perception.robot, perception.policy.spec
    if snapshot.rgb is None or snapshot.lens_problem or not (spec.keypoints or spec.confidence):
        return
    perception.lens = snapshot.lens
    tool_m = snapshot.arm.tool_position_m if snapshot.arm else None
    decision = perception.look(snapshot.rgb, robot.start_position_m if tool_m is None else tool_m)
    snapshot.confidence, snapshot.offset_confidence = (
        decision.confidence,
        decision.offset_confidence,
    )
    if tool_m is not None and decision.keypoints is not None:
        snapshot.seen_tool_error_m = robot.seen_tool_error_m(decision.keypoints, tool_m)


def _inference_ms(policy: Policy) -> float:
    image, tool_m = np.zeros(policy.image_shape, np.uint8), np.zeros(3)
    others = {camera.name: image for camera in robot_of(policy).cameras[1:]} | Hand().inputs
    times_s = timeit.repeat(lambda: policy.observe(image, tool_m, **others), number=1, repeat=50)
    return 1000 * float(np.median(times_s))


def _measurements(snapshot: diagnostics.Snapshot) -> dict[str, Any]:
    images, error_m = snapshot.images, snapshot.seen_tool_error_m
    measured: dict[str, Any] = {
        "picture": snapshot.image or None,
        "reliable": all(end.reliable for end in images.publishers) if images.publishers else None,
        "frame_rate_hz": images.rate_hz,
        "delay_s": images.delay_s,
        "fov_deg": snapshot.lens.fov_deg if snapshot.lens else None,
    }
    if snapshot.confidence is not None:
        names = (f"{name}_confidence" for name in CONFIDENCE_NAMES)
        measured |= dict(zip(names, snapshot.confidence.tolist(), strict=True))
    if snapshot.arm:
        measured["seen_tool_error_mm"] = None if error_m is None else 1000 * error_m
        measured |= snapshot.arm.controller_parameters
    return measured
