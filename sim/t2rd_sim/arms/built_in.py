"""The SO-101 and the UR5e, which are built from a description as the user's own arm is."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache

from t2rd_core.arms.built_in import SO101, UR5E
from t2rd_core.geometry.urdf import parse_xml
from t2rd_sim.arms.arm import ArmOptions
from t2rd_sim.arms.chain import build_arm
from t2rd_sim.arms.own_arm import Drive, OwnArm
from t2rd_sim.assets import example_robots
from t2rd_sim.descriptions import ur5e
from t2rd_sim.descriptions.description import Description
from t2rd_sim.descriptions.urdf import read_urdf


@lru_cache(maxsize=32)  # a worker builds many cells with the same arm
def built_in_arm(name: str, options: ArmOptions) -> OwnArm:
    return {SO101: _so101, UR5E: _ur5e}[name](options)


def _so101(options: ArmOptions) -> OwnArm:
    return replace(
        build_arm(_describe_so101(), SO101, "base_link", "gripper_frame_link", options),
        ready_pose_rad=(0.0, -0.25, 0.49, 1.33, -1.52),
        highest_m=0.065,
        drive=Drive(100.0, 2.9, 0.028, 0.1),  # STS3215 servos, which press with some 20 N at most
        # A 32 x 32 mm module on TheRobotStudio's wrist mount, beside the jaws and 33 degrees in.
        wrist_camera={
            "position_m": (-0.005, 0.0546, -0.045),
            "looks_at_m": (-0.005, 0.0, 0.0385),
            "fov_deg": 60.0,
        },
    )


@cache
def _describe_so101() -> Description:
    path = example_robots() / "so_arm_description/urdf/so101.urdf"
    description = read_urdf(parse_xml(path.read_bytes()), path)
    return replace(description, name=SO101, read_shapes=cache(description.read_shapes))


def _ur5e(options: ArmOptions) -> OwnArm:
    return replace(
        build_arm(ur5e.describe_ur5e(), UR5E, ur5e.BASE_FRAME, ur5e.FLANGE_FRAME, options),
        ready_pose_rad=(-0.36, -1.76, 2.33, -2.14, -1.5708, -0.36),
        # A RealSense D405 on a bracket beside the gripper's palm.
        wrist_camera={"position_m": (0.0, -0.075, 0.075), "looks_at_m": (0.0, 0.0, 0.205)},
    )
