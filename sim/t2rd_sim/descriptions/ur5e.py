"""A UR5e with a Robotiq 2F-85, from their published dimensions and with their drivers' names."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from math import pi

import numpy as np
import pinocchio as pin
from trimesh.transformations import translation_matrix

from t2rd_core.geometry.links import Joint, Link, pose_in_root
from t2rd_core.geometry.urdf import parse_xml
from t2rd_sim.assets import example_robots
from t2rd_sim.descriptions.description import Colour, Description, Shape
from t2rd_sim.descriptions.primitives import MIRROR, bar, drum, plate
from t2rd_sim.descriptions.urdf import read_urdf

BASE_FRAME, FLANGE_FRAME = "base_link", "tool0"
GRIPPER_JOINT = "robotiq_85_left_knuckle_joint"

# Each link's joint, its origin and its roll in the link before, and its limit either way.
_CHAIN = {
    "shoulder_link": ("shoulder_pan_joint", (0, 0, 0.1625), 0.0, 2 * pi),
    "upper_arm_link": ("shoulder_lift_joint", (0, 0, 0), pi / 2, 2 * pi),
    "forearm_link": ("elbow_joint", (-0.425, 0, 0), 0.0, pi),
    "wrist_1_link": ("wrist_1_joint", (-0.3922, 0, 0.1333), 0.0, 2 * pi),
    "wrist_2_link": ("wrist_2_joint", (0, -0.0997, 0), pi / 2, 2 * pi),
    "wrist_3_link": ("wrist_3_joint", (0, 0.0996, 0), -pi / 2, 2 * pi),
}
_SPEED_RAD_S = pi
# Where each link lies with the joints at zero. The older UR5's meshes are stretched to fit.
_BOUNDS_MM = {
    BASE_FRAME: ((-75, -112, 0), (75, 75, 99)),
    "shoulder_link": ((-60, -60, 99), (60, 74, 234)),
    "upper_arm_link": ((-61, 60, 102), (485, 210, 223)),
    "forearm_link": ((367, -49, 104), (856, 62, 220)),
    "wrist_1_link": ((778, 60, 109), (857, 172, 219)),
    "wrist_2_link": ((778, 77, 24), (857, 187, 110)),
    "wrist_3_link": ((780, 186, 19), (855, 233, 101)),
}
_BLUE, _GREY, _METAL, _BLACK = (0.49, 0.68, 0.8), (0.36,) * 3, (0.82,) * 3, (0.06,) * 3

# The left finger's four pivots when it is open, as x and z in the flange's frame.
_OUTER_ROOT_M, _OUTER_END_M = (0.0306, 0.0659), (0.06776, 0.10933)
_INNER_ROOT_M, _INNER_END_M = (0.0127, 0.07242), (0.04986, 0.11585)
_KNUCKLE_END_M, _CLOSED_RAD = (0.0621, 0.0621), 0.8
# Its links: the one that each hangs on, its pivot, and how it turns with GRIPPER_JOINT.
_FINGER = {
    "knuckle": (None, _OUTER_ROOT_M, 1),
    "inner_knuckle": (None, _INNER_ROOT_M, 1),
    "finger_tip": ("knuckle", _OUTER_END_M, -1),
}
_SIDES = {"left": 1, "right": -1}


def describe_ur5e() -> Description:
    links = _arm_links() | _finger_links()
    return Description("ur5e", links, BASE_FRAME, lambda: (_shapes(), []), _follow)


def _arm_links() -> dict[str, Link]:
    links, parent = {BASE_FRAME: Link(None, np.eye(4))}, BASE_FRAME
    for name, (joint, origin_m, roll_rad, limit_rad) in _CHAIN.items():
        # The controller's own base frame is base_link turned half round.
        turn = pin.rpy.rpyToMatrix(roll_rad, 0, pi * (parent == BASE_FRAME))
        hinge = Joint(joint, "revolute", np.eye(3)[2], -limit_rad, limit_rad, _SPEED_RAD_S)
        links[name] = Link(parent, pin.SE3(turn, np.array(origin_m, float)).homogeneous, hinge)
        parent = name
    return links | {FLANGE_FRAME: Link(parent, np.eye(4))}


def _finger_links() -> dict[str, Link]:
    links = {}
    for side, sign in _SIDES.items():
        for part, (parent, pivot_m, way) in _FINGER.items():
            x, z = np.subtract(pivot_m, _FINGER[parent][1] if parent else 0)
            name = f"robotiq_85_{side}_{part}_joint"
            lower, upper = sorted((0.0, sign * way * _CLOSED_RAD))
            joint = Joint(name, "revolute", np.array([0.0, -1.0, 0.0]), lower, upper)
            if name != GRIPPER_JOINT:
                joint = replace(joint, kind="mimic", is_driven=False)
            carrier = f"{side}_{parent}" if parent else FLANGE_FRAME
            links[f"{side}_{part}"] = Link(carrier, translation_matrix((sign * x, 0, z)), joint)
    return links


def _follow(positions: dict[str, float]) -> dict[str, float]:
    return positions | {
        f"robotiq_85_{side}_{part}_joint": sign * way * positions.get(GRIPPER_JOINT, 0.0)
        for side, sign in _SIDES.items()
        for part, (*_, way) in _FINGER.items()
    }


@cache
def _shapes() -> dict[str, list[Shape]]:
    return _arm_shapes() | _gripper_shapes()


def _arm_shapes() -> dict[str, list[Shape]]:
    path = example_robots() / "ur_description/urdf/ur5_robot.urdf"
    older, links, fitted = read_urdf(parse_xml(path.read_bytes()), path), _arm_links(), {}
    older_shapes, _ = older.read_shapes()
    for name, bounds_mm in _BOUNDS_MM.items():
        shapes = [shape.moved(older.pose(name)) for shape in older_shapes[name]]
        corners_m, wanted_m = np.vstack([s.mesh.bounds for s in shapes]), np.divide(bounds_mm, 1000)
        stretch = np.diag([*np.ptp(wanted_m, axis=0) / np.ptp(corners_m, axis=0), 1])
        fit = translation_matrix(wanted_m[0]) @ stretch @ translation_matrix(-corners_m.min(0))
        to_link = np.linalg.inv(pose_in_root(links, name)) @ fit
        fitted[name] = [Shape(s.moved(to_link).mesh, _e_series_rgb(name, s.rgb)) for s in shapes]
    return fitted


def _e_series_rgb(link: str, older_rgb: Colour) -> Colour:
    red, _, blue = older_rgb
    if blue > red + 0.1:
        return _BLUE
    if red < 0.12:
        return _BLACK
    is_tube = red > 0.4 and link != BASE_FRAME
    return _METAL if is_tube or link == "wrist_3_link" else _GREY


def _gripper_shapes() -> dict[str, list[Shape]]:
    """With the coupling, which is 11 mm thick."""
    palm_m = [(0.036, 0.04), (0.042, 0.06), (0.036, 0.08), (0.014, 0.101)]
    palm = plate([(side * x, z) for x, z in palm_m for side in (1, -1)], 0.06, _BLACK)
    shapes = {FLANGE_FRAME: [drum(0.0375, 0.0, 0.052, _BLACK), palm]}
    finger = {
        "knuckle": [
            bar(_OUTER_ROOT_M, _KNUCKLE_END_M, 0.014, 0.016, _METAL),
            bar((0.061, 0.056), (0.068, 0.114), 0.016, 0.027, _BLACK),
        ],
        "inner_knuckle": [bar(_INNER_ROOT_M, _INNER_END_M, 0.012, 0.035, _BLACK)],
        "finger_tip": [
            plate([(0.045, 0.112), (0.072, 0.104), (0.057, 0.138), (0.048, 0.138)], 0.024, _BLACK),
            bar((0.046, 0.1225), (0.046, 0.1603), 0.007, 0.022, _BLACK),
        ],
    }
    for part, own in finger.items():
        x, z = _FINGER[part][1]
        shapes[f"left_{part}"] = [shape.moved(translation_matrix((-x, 0, -z))) for shape in own]
        shapes[f"right_{part}"] = [shape.moved(MIRROR) for shape in shapes[f"left_{part}"]]
    return shapes
