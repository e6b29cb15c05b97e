"""Calibrate a LeRobot SO-101 and run reach or pick on it, without ROS. Never tried on a real arm.

python examples/lerobot_so101.py pick so101_new_calib.urdf /dev/ttyACM0 MY_LEROBOT_ID

The policy may also be the folder of a run with `--robot so101`. The URDF is in TheRobotStudio's
SO-ARM100 repository. LeRobot needs Python 3.12 and its `feetech` extra.

Connecting turns the torque off for a moment. So hold the arm as you start this, with its jaws
pointing down, 20 cm ahead of its base and 3 cm above the table. Have the disc or the bowl in view.
The first start measures the cell and saves that in the current folder; delete the file after you
have moved a camera or the arm.

LeRobot counts wrist_roll from where you held it for its own calibration. That must be the URDF's
zero: with the hand pointing ahead, the moving jaw is on top.
"""

import math
import sys
import time
from pathlib import Path

from lerobot.cameras.opencv import OpenCVCameraConfig
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

import t2rd

CAMERA_INDICES = {"image": 0, "wrist_image": 1}  # `lerobot-find-cameras opencv` lists yours
PERIOD_S = 0.02
JAW_CLOSED_RAD = -0.174533
RAD_PER_COUNT = math.tau / 4095


def drive(robot: SO101Follower, controller: t2rd.Controller) -> None:
    """Until the motion and its stop are over."""
    names, jaw = controller.arm.joint_names, robot.calibration["gripper"]
    # Whatever `use_degrees` says, LeRobot's gripper goes from 0 to 100 over its calibrated range.
    jaw_rad_per_unit = (jaw.range_max - jaw.range_min) * RAD_PER_COUNT / 100
    while controller.is_busy:
        start_s = time.monotonic()
        seen = robot.get_observation()
        joints_rad = {name: math.radians(seen[f"{name}.pos"]) for name in names}
        joints_rad["gripper"] = JAW_CLOSED_RAD + jaw_rad_per_unit * seen["gripper.pos"]
        images = {name: seen[name] for name in robot.cameras}
        command = controller.step(time.monotonic(), joints_rad=joints_rad, **images)
        goals = {}
        if command and command.joints_rad is not None:
            goals = dict(zip(names, map(math.degrees, command.joints_rad), strict=True))
        if command and command.gripper_position is not None:
            goals["gripper"] = (command.gripper_position - JAW_CLOSED_RAD) / jaw_rad_per_unit
        if goals:
            robot.send_action({f"{name}.pos": goal for name, goal in goals.items()})
        time.sleep(max(0.0, start_s + PERIOD_S - time.monotonic()))


def connect(controller: t2rd.Controller, port: str, lerobot_id: str) -> SO101Follower:
    cameras = {  # they give RGB
        camera.name: OpenCVCameraConfig(CAMERA_INDICES[camera.name], width=640, height=480, fps=30)
        for camera in controller.robot.cameras
    }
    robot = SO101Follower(
        SO101FollowerConfig(
            port=port,
            id=lerobot_id,
            cameras=cameras,
            use_degrees=True,
            disable_torque_on_disconnect=False,  # or the arm would drop when this ends
        )
    )
    robot.connect()
    return robot


def main(policy: str, urdf: str, port: str, lerobot_id: str) -> None:
    # Pick's calibration also has the wrist camera, so each policy keeps its own.
    cell = Path(f"{lerobot_id}_{Path(policy).stem}_cell.yaml")
    controller = t2rd.Controller(policy, "so101", urdf, calibration=cell if cell.exists() else None)
    robot = connect(controller, port, lerobot_id)

    def succeeds(begin) -> bool:
        begin(time.monotonic(), wait=True)
        drive(robot, controller)
        return controller.outcome is None  # calibrating and homing have one only if they fail

    try:
        if controller.calibration is None and succeeds(controller.calibrate):
            print(*controller.calibration.details.notes, sep="\n", file=sys.stderr)
        if controller.calibration and succeeds(controller.home):
            if not cell.exists():  # only now, since homing refuses one that lacks the table
                controller.calibration.save(cell)
            controller.enable(time.monotonic(), wait=True)
            drive(robot, controller)
    except KeyboardInterrupt:
        controller.disable()
        drive(robot, controller)
    finally:
        robot.disconnect()
    print(controller.outcome or controller.state)


if __name__ == "__main__":
    main(*sys.argv[1:])
