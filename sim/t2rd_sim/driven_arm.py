"""The cell's arm behind the stand-ins for real controllers, as a driver would present it."""

from __future__ import annotations

from typing import Any

import numpy as np

from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose
from t2rd_core.geometry.urdf import xml_numbers
from t2rd_core.motion.targets import TRAJECTORY_HORIZON_S, Command
from t2rd_sim.cell.cell import MAX_LEAD_M, Cell
from t2rd_sim.controllers import (
    CartesianController,
    HumbleServo,
    JazzyServo,
    Servo,
    TrajectoryController,
)

CYCLE_S = 0.01
SERVOS = {"jazzy": JazzyServo, "humble": HumbleServo}
TCP_LINK = "t2rd_tcp"
# What a gain of 10 on each axis and 10 solver iterations come to in cartesian_controllers.
_CARTESIAN_SHARE = 0.36

ArmController = Servo | TrajectoryController | CartesianController


class DrivenArm:
    """The controller that last took a command has the arm.

    The cell's servos trail their set point by 30 ms, and `lag_s` is a time constant on top.
    """

    def __init__(
        self, cell: Cell, servo: str = "jazzy", servo_units: str = "unitless", lag_s: float = 0.0
    ) -> None:
        self.cell, self._servo, self._servo_units, self._lag_s = cell, servo, servo_units, lag_s
        robot, arm = cell.robot, cell.arm
        tcp = f"""<link name="{TCP_LINK}"/><joint name="{TCP_LINK}_joint" type="fixed">
            <parent link="{arm.flange_frame}"/><child link="{TCP_LINK}"/>
            <origin xyz="{xml_numbers(robot.tool_offset_m)}" rpy="0 0 -0.785"/></joint>"""
        self.urdf = arm.urdf().replace("</robot>", f"{tcp}</robot>")
        chain = (self.urdf, robot.joint_names, arm.base_frame, arm.flange_frame)
        self._flange = Kinematics(*chain, (0, 0, 0))
        self._tool = Kinematics(*chain, robot.tool_offset_m)
        self.reset()

    @property
    def parameters(self) -> dict[str, Any]:
        """The controllers' ROS parameters."""
        return {k: v for one in self.controllers.values() for k, v in one.parameters.items()}

    @property
    def set_point_m(self) -> np.ndarray:
        """Where the controller is sending the tool, in the base frame."""
        return self._tool.tool_pose(self._set_point_rad).position_m

    @property
    def tool_m(self) -> np.ndarray:
        """Where the joints and the trained tool length put the tool, in the base frame."""
        return self._tool.tool_pose(self.cell.joint_positions_rad).position_m

    @property
    def joint_positions(self) -> dict[str, float]:
        """By name: the arm's, and then that of a gripper that moves."""
        robot = self.cell.robot
        positions = dict(
            zip(robot.joint_names, self.cell.joint_positions_rad.tolist(), strict=True)
        )
        if jaws := robot.jaws:
            positions[jaws.joint] = (
                jaws.closed + (jaws.open - jaws.closed) * (self.cell.reported_opening + 1) / 2
            )
        return positions

    def move_gripper(self, position: float) -> None:
        assert self.cell.robot.jaws is not None
        self.cell.set_gripper(self.cell.robot.jaws.opening(position))

    def reset(self) -> None:
        """After the cell has been reset."""
        base_frame = self.cell.arm.base_frame
        self.controllers: dict[str, ArmController] = {
            "twist": SERVOS[self._servo](self._flange, base_frame, self._servo_units),
            "trajectory": TrajectoryController(self.cell.robot.joint_names),
            "pose": CartesianController(self._flange, base_frame, TCP_LINK, _CARTESIAN_SHARE),
        }
        self.active: ArmController | None = None
        self._set_point_rad = self._lagging_rad = self.cell.joint_positions_rad

    def receive(self, output: str, message: Any, now_s: float) -> None:
        """A ROS message. Raises `Rejected`."""
        self.controllers[output].receive(message, now_s, self.cell.joint_positions_rad)
        self.active = self.controllers[output]

    def send(self, output: str, command: Command, now_s: float) -> None:
        """What the policy node would publish of this command."""
        controller = self.controllers[output]
        if command.gripper_position is not None:
            self.move_gripper(command.gripper_position)
        if isinstance(controller, Servo):
            controller.accept(command.servo_twist, now_s, now_s)
        elif command.end_effector is None:
            return
        elif isinstance(controller, CartesianController):
            controller.accept(command.end_effector)
        else:
            times_s = np.array([now_s, now_s + TRAJECTORY_HORIZON_S])
            points_rad = np.array([command.joints_now_rad, command.joints_rad])
            controller.accept(times_s, points_rad, now_s, self.cell.joint_positions_rad)
        self.active = controller

    def cycle(self, end_s: float) -> None:
        """Let `CYCLE_S` pass."""
        if self.active is not None:
            self._set_point_rad = self.active.targets_rad(
                self.cell.joint_positions_rad, end_s, CYCLE_S
            )
            share = CYCLE_S / (CYCLE_S + self._lag_s)
            self._lagging_rad = (1 - share) * self._lagging_rad + share * self._set_point_rad
            self.cell.set_joint_targets(self._give_way(self._lagging_rad))
        self.cell.advance(CYCLE_S)

    def _give_way(self, targets_rad: np.ndarray) -> np.ndarray:
        """Press no harder than the arm in training: a stiff one would force a peg in."""
        target = self._tool.tool_pose(targets_rad)
        unsagged_rad = self.cell.joint_positions_rad - self.cell.joints.sag_rad
        lead_m = target.position_m - self._tool.tool_pose(unsagged_rad).position_m
        excess_m = lead_m - lead_m.clip(-MAX_LEAD_M, MAX_LEAD_M)
        if not excess_m.any():
            return targets_rad
        goal = Pose(target.position_m - excess_m, target.rotation)
        return targets_rad + self._tool.joint_step_rad(targets_rad, goal)
