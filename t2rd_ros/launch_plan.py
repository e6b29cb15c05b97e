"""Which nodes `policy.launch.py` starts, and how. Needs no ROS, so that tests can run the plan."""

from __future__ import annotations

import json
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from pydantic.fields import FieldInfo

from t2rd_core.arms.settings import COMMAND_TYPES, Topic, policy_for
from t2rd_core.cameras.perception import robot_of
from t2rd_core.control.controller import Controller
from t2rd_core.errors import InputError, T2rdError
from t2rd_core.runtime.policy import Policy
from t2rd_core.validation import CheckedSettings
from t2rd_ros.node_settings import CameraSettings, PolicySettings, SimSettings

SIM_NAMESPACE = "/t2rd_sim"
_WEBCAM_TOPIC = "t2rd_camera/image"


class _Inputs(CheckedSettings):
    camera: Literal["sim", "topic", "device"] = "sim"
    """Where the images come from: the simulator (sim), a ROS topic (topic), or a webcam or video
    file (device)."""
    image_topic: Topic | None = None
    """The camera's Image or CompressedImage topic. It goes with `camera:=topic`."""
    wrist_image_topic: Topic | None = None
    """The image topic of the second camera, for a policy that has two, or for a later one."""
    use_sim_time: bool = False
    """Whether to follow `/clock`, as under Gazebo or while a bag plays."""


# The launch arguments that each class of settings checks.
_NAMES: dict[type[CheckedSettings], tuple[str, ...]] = {
    _Inputs: ("camera", "image_topic", "wrist_image_topic", "use_sim_time"),
    PolicySettings: (
        *("model", "device", "arm", "table_height_m", "tool_offset_m", "speed_scale"),
        *("allow_other_arm", "output", "camera_info_topic", "start_enabled", "max_run_s"),
        *("allow_other_geometry", "max_wait_s", "max_image_age_s", "wrench_topic", "max_force_n"),
        *("wrist_camera_info_topic", "max_retries", "calibration", "max_point_age_s"),
        *("recordings", "max_recordings_mb"),
    ),
    SimSettings: ("episodes", "look", "textures", "seed", "robot"),
    CameraSettings: ("camera_device", "camera_fov_deg"),
}


def _describe(argument: FieldInfo) -> str:
    default = (
        "" if argument.default in (None, "", "none") else f"The default is {argument.default}."
    )
    return " ".join(f"{argument.description} {default}".split())


# Included launch files share their arguments, and camera drivers have an `output` of their own.
_RENAMED = {"output": "arm_output"}
ARGUMENT_FIELDS = {
    _RENAMED.get(name, name): settings.model_fields[name]
    for settings, names in _NAMES.items()
    for name in names
}
ARGUMENTS = {name: _describe(argument) for name, argument in ARGUMENT_FIELDS.items()}


@dataclass(frozen=True)
class NodePlan:
    executable: str
    parameters: dict[str, Any]
    remappings: dict[str, str] = field(default_factory=dict)
    ends_launch: bool = False  # with a real arm, that would also end a driver that is started there

    def command(self) -> list[str]:
        """Starts this node where there is no `ros2` command."""
        script = f"t2rd-{self.executable.replace('_', '-')}"
        return [str(Path(sysconfig.get_path("scripts"), script)), *self.ros_arguments()]

    def ros_arguments(self) -> list[str]:
        arguments = ["--ros-args"]
        for name, target in self.remappings.items():
            arguments += ["-r", f"{name}:={target}"]
        for name, value in self.parameters.items():
            # ROS reads the value as YAML; JSON's quotes keep a text such as "0" or "off" a text.
            arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        return arguments


def plan_launch(arguments: Mapping[str, str]) -> list[NodePlan]:
    """Arguments are text, and empty where not given. Bad ones fail here, before anything starts."""
    given = {name: value for name in ARGUMENTS if (value := arguments.get(name))}
    if arguments.get("output") in COMMAND_TYPES:
        given.setdefault("arm_output", arguments["output"])
    given |= {name: given.pop(typed) for name, typed in _RENAMED.items() if typed in given}
    camera = given.get("camera", "sim")
    is_simulated = given.setdefault("arm", "sim" if camera == "sim" else "none") == "sim"
    inputs, policy, sim, webcam = (_check(settings, given) for settings in _NAMES)
    if camera == "sim" and not is_simulated:
        raise InputError(
            "simulated images must not drive another arm; add camera:=topic or camera:=device"
        )
    if (camera == "topic") != ("image_topic" in inputs):
        raise InputError("camera:=topic and image_topic:=TOPIC go together")
    if webcam and camera != "device":
        raise InputError(f"{next(iter(webcam))} needs camera:=device")
    if sim and not is_simulated:
        raise InputError(f"{next(iter(sim))} needs the simulated arm")
    if inputs.get("use_sim_time") and (is_simulated or camera == "device"):
        raise InputError("use_sim_time needs camera:=topic and an arm other than sim")
    if is_simulated and find_spec("mujoco") is None:
        raise InputError("the simulated arm needs the full install; or choose camera:=topic")
    settings = PolicySettings.checked(policy, "launch")
    loaded = Policy(policy_for(settings.model, settings.arm), "cpu")
    robot = robot_of(loaded)
    arm = settings.load_arm(robot)
    if settings.calibration:
        Controller(loaded, arm, calibration=settings.calibration)
    of_wrist = [name for name in (*inputs, *policy) if name.startswith("wrist_")]
    if camera == "sim" and of_wrist:
        raise InputError(f"{of_wrist[0]} needs real cameras")
    if camera != "sim" and (robot.wrist_camera or of_wrist) and "wrist_image_topic" not in inputs:
        raise InputError("for the second camera, add wrist_image_topic:=TOPIC")

    plans = []
    policy["use_sim_time"] = inputs.get("use_sim_time", False)
    place = {"__ns": SIM_NAMESPACE} if is_simulated else {}
    image = {}
    if camera == "topic":
        image = {"image": "/" + inputs["image_topic"].lstrip("/")}
    elif camera == "device":
        image = {"image": _WEBCAM_TOPIC}
        plans.append(NodePlan("camera_node", webcam, {**place, **image}))
    if topic := inputs.get("wrist_image_topic"):
        image = image | {"wrist/image": "/" + topic.lstrip("/")}
        if len(set(image.values())) < len(image):
            raise InputError("image_topic and wrist_image_topic must be two cameras")
    if is_simulated:
        # Rendered images have no noise, and a demo should outlive a hiccup of a busy computer.
        policy |= {"refuse_frozen": False, "latch_faults": False}
        sim |= {"model": settings.model, "enable_service": "t2rd_policy/enable"}
        plans.append(NodePlan("sim_node", sim, place, ends_launch=True))
    return [NodePlan("policy_node", policy, {**place, **image}, is_simulated), *plans]


def main() -> int:
    """Answers the launch file in JSON: `null` with `ARGUMENTS`, and arguments with their nodes."""
    if (given := json.load(sys.stdin)) is None:
        print(json.dumps(ARGUMENTS))
        return 0
    try:
        plans = plan_launch(given)
    except T2rdError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    print(json.dumps([vars(plan) | {"arguments": plan.ros_arguments()} for plan in plans]))
    return 0


def _check(settings: type[CheckedSettings], given: Mapping[str, str]) -> dict[str, Any]:
    values = {name: given[name] for name in _NAMES[settings] if name in given}
    return settings.checked(values, "launch").model_dump(exclude_unset=True)
