"""Write the arm's YAML file for a trained policy, with the blanks that only its user can fill."""

from __future__ import annotations

import json
from pathlib import Path

from t2rd_core.arms.settings import PRESETS, arm_values
from t2rd_core.files import has_content, write_whole
from t2rd_core.migrations import ARM
from t2rd_core.runtime.robot import RobotSpec


def write_arm_file(robot: RobotSpec, path: Path) -> None:
    """A file that is there already may have been filled in, and is left alone."""
    if not has_content(path):
        write_whole(path, _text(robot))


def _preset_for(robot: RobotSpec) -> str | None:
    """The user's own file may give an arm the name of a built-in one, but other frames."""
    own = (list(robot.joint_names), robot.base_frame, robot.flange_frame, robot.arm)
    keys = ("joint_names", "base_frame", "flange_frame", "built_in_arm")
    return next((n for n in PRESETS if tuple(map(arm_values(n, robot).get, keys)) == own), None)


def _text(robot: RobotSpec) -> str:
    if robot.flange_frame is None:
        arm = "preset: franka  # or fr3; either names its controller"
    elif preset := _preset_for(robot):
        arm = f"preset: {preset}  # check its topics against your driver's"
    else:
        known = {"name": robot.arm, "joint_names": robot.joint_names}
        known |= {"base_frame": str(robot.base_frame), "flange_frame": robot.flange_frame}
        # JSON is YAML, and its quotes keep any name a text.
        arm = "".join(f"{key}: {json.dumps(value)}\n" for key, value in known.items())
        arm += """
# Fill in the controller. For ros2_control: /CONTROLLER/joint_trajectory
output: trajectory  # or twist or pose
command_topic:"""
        if robot.jaws:
            arm += """

# Fill in the gripper's controller. For ros2_control: /CONTROLLER/gripper_cmd
gripper: parallel_gripper_command  # or gripper_command, franka or position
gripper_topic:"""
    return f"""\
# The arm of this {robot.task} policy, for arm:= and for Controller.
# docs/reference/files.md has every key.
format_version: {ARM.version}
{arm}

# Fill in these two, or let `t2rd calibrate` measure them.
# The z of the table top in the base frame. Training had {robot.table_height_m:g}
table_height_m:
# The tool's tip (TCP) in the flange's frame. Training had {list(robot.tool_offset_m)}
tool_offset_m:
"""
