"""Run pick with `t2rd.Controller`: two cameras, an arm and a gripper, without ROS.

python examples/pick_and_place.py [POLICY]

To use a real arm, replace `SimulatedRobot` with a class that calls your drivers, and give the
controller your arm's file and URDF. `drive` stays as it is.
"""

import sys

import numpy as np

import t2rd
from t2rd_core.runtime.limits import TICK_S
from t2rd_sim.factory import rebuild_env


class SimulatedRobot:
    """Your drivers go here. Each docstring says what the method must do on a real robot."""

    def __init__(self, simulator) -> None:
        self._simulator, self._cell, self._ticks = simulator, simulator.cell, 0

    def now_s(self) -> float:
        """Return `time.monotonic()`."""
        return self._ticks * TICK_S

    def wait_for_next_tick(self) -> None:
        """Sleep until `TICK_S` (20 ms) has passed since the previous tick."""
        self._cell.advance(TICK_S)
        self._ticks += 1

    def read_cameras(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return the fixed and the wrist camera's images, as uint8 RGB of any size.

        Never wait for a camera: return None for one that has no new image.
        """
        if self._ticks % 5:
            return None, None
        observation, _ = self._simulator.observe()
        return observation["image"], observation["wrist_image"]

    def read_joints(self) -> list[float]:
        """Return the arm's joints in radians, in the order of `joint_names`, then the gripper's.

        The gripper's joint has the URDF's unit. For a Panda it is one finger's travel in metres.
        """
        jaws = self._cell.robot.jaws
        finger_m = np.interp(self._cell.reported_opening, (-1, 1), (jaws.closed, jaws.open))
        return [*self._cell.joint_positions_rad, finger_m]

    def move_arm(self, joints_rad: np.ndarray) -> None:
        """Send position targets to the arm's joints, and return at once."""
        self._cell.set_joint_targets(joints_rad)

    def move_gripper(self, position: float) -> None:
        """Send the gripper's joint towards this position with about 20 N, and return at once.

        The same position comes at every tick. If your driver takes goals, send only the changes.
        """
        self._cell.set_gripper(self._cell.robot.jaws.opening(position))


def drive(robot: SimulatedRobot, controller: t2rd.Controller) -> None:
    """Feed the controller and pass on its commands, until the motion and its stop are over."""
    while controller.is_busy:
        image, wrist_image = robot.read_cameras()
        joints = robot.read_joints()
        command = controller.step(robot.now_s(), image, joints, wrist_image=wrist_image)
        if command and command.joints_rad is not None:
            robot.move_arm(command.joints_rad)
        if command and command.gripper_position is not None:
            robot.move_gripper(command.gripper_position)
        robot.wait_for_next_tick()


def pick(robot: SimulatedRobot, controller: t2rd.Controller) -> None:
    try:
        controller.home(robot.now_s(), wait=True)
        drive(robot, controller)
        if controller.outcome is None:  # homing has an outcome only if it failed
            controller.enable(robot.now_s(), wait=True)
            drive(robot, controller)
    except KeyboardInterrupt:
        controller.disable()
        drive(robot, controller)
    print(controller.outcome or controller.state)


def main(name: str = "pick") -> None:
    policy = t2rd.Policy(name)
    with rebuild_env(policy.info, look="random") as env:
        env.reset(seed=0)
        cell = env.unwrapped.cell
        # On a real arm: t2rd.Controller(policy, arm="my_arm.yaml", urdf="my_arm.urdf").
        # A rendered image has no noise, so it must not be taken for a frozen camera.
        controller = t2rd.Controller(
            policy, arm="sim", urdf=cell.arm.urdf(), output="trajectory", refuse_frozen=False
        )
        pick(SimulatedRobot(env.unwrapped), controller)
        print("Really in the bowl:", cell.succeeded())


if __name__ == "__main__":
    main(*sys.argv[1:])
