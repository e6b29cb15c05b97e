"""Home a LeRobot SO-101 and run a policy on it, without ROS. Never tried on a real arm.

python examples/lerobot_so101.py runs/so101 so101.urdf /dev/ttyACM0 MY_CALIBRATION_ID

It runs reach and peg, which need neither a wrist camera nor the gripper. LeRobot needs Python 3.12
and its `feetech` extra. Support the arm when you start this: connecting turns the torque off for a
moment, and an earlier run has left the arm in the air.

Train the policy with this arm's URDF, and fill in the run's arm.yaml; its command_topic may be any
name. LeRobot's degrees count from the middle of each joint's calibrated range, and the URDF must
count from there too: check with a ruler that homing ends where the policy starts.
"""

import sys
import time
from pathlib import Path

import numpy as np
from lerobot.cameras.opencv import OpenCVCameraConfig
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

import t2rd
from t2rd_core.runtime.limits import TICK_S


def drive(robot: SO101Follower, controller: t2rd.Controller) -> None:
    """Until the motion and its stop are over."""
    keys = [f"{name}.pos" for name in controller.arm.joint_names]
    while controller.is_busy:
        start_s = time.monotonic()
        seen = robot.get_observation()
        joints_rad = np.radians([seen[key] for key in keys])
        command = controller.step(time.monotonic(), seen["front"], joints_rad)
        if command and command.joints_rad is not None:
            degrees = np.degrees(command.joints_rad).tolist()
            robot.send_action(dict(zip(keys, degrees, strict=True)))
        time.sleep(max(0.0, start_s + TICK_S - time.monotonic()))


def main(run: str, urdf: str, port: str, calibration_id: str) -> None:
    # Hobby servos fall millimetres short in free motion, and are too weak to press hard.
    controller = t2rd.Controller(run, arm=Path(run, "arm.yaml"), urdf=urdf, contact_lag_m=0.015)
    if controller.robot.jaws or controller.robot.wrist_camera:
        sys.exit(f"{run} needs a wrist camera or the gripper, and this example serves neither")
    camera = OpenCVCameraConfig(index_or_path=0, width=640, height=480, fps=30)  # gives RGB
    robot = SO101Follower(
        SO101FollowerConfig(
            port=port,
            id=calibration_id,
            cameras={"front": camera},
            use_degrees=True,
            disable_torque_on_disconnect=False,  # or the arm would drop when this ends
        )
    )
    robot.connect()
    try:
        controller.home(time.monotonic(), wait=True)
        drive(robot, controller)
        if controller.outcome is None:  # homing has one only if it failed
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
