"""The images that the shipped encoder is pretrained on: many arms, cameras and goals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from colorsys import hsv_to_rgb, rgb_to_hsv
from contextlib import closing
from dataclasses import replace
from itertools import filterfalse
from math import dist, pi, radians, tan
from typing import Any, NamedTuple

import cv2
import numpy as np

from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.keypoints import BOX, HAND, PRETRAINED, pretrained_names
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_core.settings.randomisation import Variation
from t2rd_sim.assets import example_robots
from t2rd_sim.cell.cell import Cell
from t2rd_sim.datasets.free_poses import Labelled, PoseSampler
from t2rd_sim.datasets.random_hands import random_hand_cell
from t2rd_sim.datasets.viewpoints import calibrated_view, direction, seen_from, size_of_m
from t2rd_sim.randomisation import props
from t2rd_sim.randomisation.appearance import Appearance
from t2rd_sim.randomisation.textures import RED, camouflage
from t2rd_sim.rendering.visibility import NOT_TAUGHT, UNSURE, top_in_view
from t2rd_sim.shapes.clutter import Clutter, triple

# Wider than a run's own bounds, since the cell is not known yet.
BOUNDS = {
    "camera_shift_m": 0.025,
    "camera_tilt_deg": 5,
    "camera_roll_deg": 3,
    "fov_error_deg": 3,
    "fov_wider_deg": 8,
    "wrist_shift_m": 0.018,
    "wrist_tilt_deg": 5,
    "exposure_stops": 0.6,
    "white_balance": 0.18,
    "blur_px": 0.8,
    "noise_levels": 5,
    "light_tilt_deg": 70,
    "shadow_share": 0.3,
    "arm_shade": 0.45,
    "goal_shade": 0.22,
    "clutter": 4,
    "tone_curve": 0.5,
    "soft_shadow": 0.5,
    "highlights": 0.6,
    "arm_finish": 0.25,
    "attachments": 6,
    "dull_share": 0.55,
    "look_alikes": 3,
    "goal_cover": 0.55,
}
_OF_TASK: dict[str, dict[str, float]] = {
    "reach": {},
    "peg": {"tool_error_m": 0.02},
    "insert": {"tool_error_m": 0.014, "goal_cover": 0},
    "pick": {"object_size_error": 0.35, "goal_cover": 0},
}
# A task, its arm and its share of the cells. None is the Panda.
_OTHER, _RANDOM_HAND = "other", "random hand"
_CELLS = (
    ("reach", None, 0.15),
    ("reach", "ur5e", 0.05),
    ("reach", "so101", 0.04),
    ("reach", _OTHER, 0.02),
    ("reach", _RANDOM_HAND, 0.09),
    ("peg", None, 0.11),
    ("peg", _OTHER, 0.01),
    ("insert", None, 0.18),
    ("pick", None, 0.18),
    ("pick", "ur5e", 0.08),
    ("pick", "so101", 0.09),
)
# Only a few for each gripper, since a description is decimated anew for each.
_OPENINGS = {
    None: ("panda_finger_joint1", (0.0, 0.0, 0.0, 0.01, 0.02, 0.03, 0.04, 0.04, 0.04)),
    "ur5e": ("robotiq_85_left_knuckle_joint", (0.0, 0.79, 0.79)),
    "so101": ("gripper", (-0.17, -0.17, 0.6)),
}
_OWN_TASK_SHARE, _OTHER_SIZES_SHARE, _WRIST_SHARE = 0.7, 0.4, 0.04
_CALIBRATED_SHARE, _USUAL_STAND_SHARE = 0.45, 0.15
_AWAY_SHARE, _LAMPS_SHARE, _CAMOUFLAGE_SHARE = 0.07, 0.4, 0.25
_NO_OBJECT_SHARE = 0.3  # with far fewer, a bowl in view is reason enough to trust a bluish spot
_STRICT_SHARE, _OTHER_BLUE_SHARE, _STRAY_CUBE_SHARE, _HELD_SHARE = 0.1, 0.5, 0.45, 0.12
_HOVER_SHARE, _HOVER_M, _HOVER_ASIDE_M = 0.2, (0.05, 0.14), 0.035
_OCCUPIED_SHARE, _CLEAR_OF_GOAL_M = 0.2, 0.1
_BLUE, _NO_BLUE = (0.1, 0.25, 0.85), (1, 1, 0.3)
_BLUE_HUES = (175 / 360, 270 / 360)  # those of `_any_blue`, and what a lamp's tint may add


class OtherArm(NamedTuple):
    file: str  # in example-robot-data
    tool_frame: str
    workspace_min_xy_m: tuple[float, float]
    workspace_max_xy_m: tuple[float, float]
    lifts_peg: bool = True


OTHER_ARMS = (
    OtherArm("ur_description/urdf/ur5_gripper.urdf", "tool0", (0.29, -0.26), (0.71, 0.26)),
    OtherArm("ur_description/urdf/ur10_robot.urdf", "tool0", (0.29, -0.26), (0.71, 0.26)),
    OtherArm("ur_description/urdf/ur3_gripper.urdf", "tool0", (0.2, -0.17), (0.42, 0.17)),
    OtherArm("xarm_description/urdf/xarm7.urdf", "link_eef", (0.26, -0.23), (0.6, 0.23)),
    OtherArm("z1_description/urdf/z1.urdf", "link06", (0.2, -0.18), (0.43, 0.18), False),
    OtherArm(
        "kinova_description/robots/kinova.urdf", "j2s6s200_end_effector", (0.26, -0.23), (0.6, 0.23)
    ),
)


def draw_images(
    seed: int, count: int, size_px: int, faces: int, task: str | None = None
) -> dict[str, Labelled]:
    """`count` images from each camera of one random cell, labelled as `PRETRAINED` lists.

    With a `task`, most cells are of that one.
    """
    cv2.setNumThreads(0)
    rng = np.random.default_rng(seed)
    cell, samples = _random_cell(rng, faces, task), defaultdict(list)
    variation = Variation.model_validate(BOUNDS | _OF_TASK[cell.robot.task])
    with closing(_Sampler(cell, variation, "random", size_px)) as sampler:
        for _ in range(count):
            samples[IMAGE].append(sampler.of_first_camera(rng))
            if cell.robot.wrist_camera:
                samples[WRIST_IMAGE].append(_relisted(sampler.from_wrist(rng), cell, WRIST_IMAGE))
    return {name: Labelled(*map(np.stack, zip(*own, strict=True))) for name, own in samples.items()}


def _cell_shares(task: str | None) -> np.ndarray:
    """Of each kind of cell. The other tasks keep a part, for their many hands and look-alikes."""
    shares = np.array([share for *_, share in _CELLS])
    if task is None:
        return shares
    own = shares * [name == task for name, *_ in _CELLS]
    return _OWN_TASK_SHARE * own / own.sum() + (1 - _OWN_TASK_SHARE) * shares


def _random_cell(rng: np.random.Generator, faces: int, main_task: str | None) -> Cell:
    task, kind, _ = _CELLS[rng.choice(len(_CELLS), p=_cell_shares(main_task))]
    scene: dict[str, Any] = {}
    if kind in (None, _RANDOM_HAND) and rng.random() < _OTHER_SIZES_SHARE:
        scene |= {
            "reach": {"disc_radius_m": rng.uniform(0.018, 0.05)},
            "peg": {"peg_rgb": rng.random(3).tolist(), "box_opening_m": rng.uniform(0.06, 0.1)},
            "insert": {"clearance_m": rng.choice((0.001, 0.002, 0.005))},
            "pick": {"bowl_radius_m": rng.uniform(0.055, 0.1)},
        }[task]
    if kind is None and task in ("reach", "peg"):
        scene["camera_on_wrist"] = rng.random() < _WRIST_SHARE
    if task == "reach" and kind in _OPENINGS:
        joint, positions = _OPENINGS[kind]
        scene["gripper_joints"] = {joint: rng.choice(positions)}
    if kind == _RANDOM_HAND and rng.random() < 0.5:
        return random_hand_cell(rng, scene=scene, faces=faces)
    if kind not in (_OTHER, _RANDOM_HAND):
        cell = Cell(task, kind, scene=scene, faces=faces)
        if kind == "so101" and rng.random() < 0.7:
            print_in_any_colour(cell, rng)
        return cell
    arm = OTHER_ARMS[rng.integers(len(OTHER_ARMS))]
    scene["workspace_min_xy_m"], scene["workspace_max_xy_m"] = arm[2:4]
    file = str(example_robots() / arm.file)
    if kind == _RANDOM_HAND:
        return random_hand_cell(rng, file, arm.tool_frame, scene, faces)
    return Cell(task if arm.lifts_peg else "reach", file, arm.tool_frame, scene=scene, faces=faces)


def print_in_any_colour(cell: Cell, rng: np.random.Generator) -> None:
    """The SO-101's printed parts are yellow in its model."""
    rgb = rng.random(3) if rng.random() < 0.5 else rng.choice((0.1, 0.5, 0.9, 0.9))
    for material in map(cell.model.material, range(cell.model.nmat)):
        if material.name.startswith("arm") and material.rgba[0] > 0.95:
            material.rgba[:3] = rgb


class _Sampler(PoseSampler):
    """It adds what a real bench has and a run's cell does not."""

    _cube: Clutter | None = None  # in a cell that has no object of its own

    def of_first_camera(self, rng: np.random.Generator) -> Labelled:
        cell, names = self.cell, PRETRAINED[IMAGE]
        image, keypoints, in_view = _relisted(self.sample(rng), cell, IMAGE)
        hand, box = ([names.index(name) for name in group] for group in (HAND, BOX))
        keypoints[hand] = keypoints[hand][keypoints[hand, 0].argsort()]
        corners = keypoints[box]
        keypoints[box] = corners[np.arctan2(*(corners - corners.mean(0)).T).argsort()]
        # From afar these look like any red carton, and would seldom be trusted if all were taught.
        for task, rows in (("peg", box), ("insert", [names.index("fixture")])):
            if task != cell.robot.task and rng.random() > _STRICT_SHARE:
                in_view[rows] = NOT_TAUGHT
        row = names.index("object")
        if cube := self._cube:
            top_m = np.add(cube.position_m, (0, 0, cube.half_size_m[2]))
            keypoints[row] = self.camera.pinhole().project(top_m)
            (in_view[row],) = top_in_view(self.camera, [top_m], cube.half_size_m[:1], IMAGE)
        elif cell.robot.task == "insert":  # its part would tell that there is no cube
            in_view[row] = NOT_TAUGHT
        if cell.robot.held_length_m:
            fingertips_m = cell.flange.shifted(np.array(cell.robot.fingertips_m)).position_m
            keypoints[names.index("fingertips")] = self.camera.pinhole().project(fingertips_m)
            in_view[names.index("fingertips")] = min(in_view[hand[0]], UNSURE)
        return Labelled(image, keypoints, in_view)

    def pose(self, rng: np.random.Generator) -> None:
        """Now and then the arm has swung or leant out of the way, and only its base shows."""
        if self.cell.robot.wrist_camera and rng.random() < _HOVER_SHARE:
            self._hover(rng)
            return
        super().pose(rng)
        if rng.random() < _AWAY_SHARE and not self.cell.robot.camera.on_wrist:
            self.cell.start_episode(rng)
            joints_rad = self.cell.joint_positions_rad.copy()
            joints_rad[:2] += rng.normal(0, 1.2), -rng.uniform(0.3, 1.3)
            self.cell.pose_joints(joints_rad)

    def _hover(self, rng: np.random.Generator) -> None:
        """Tilted over the goal, as in a calibration, which finds the table's height from there."""
        cell, robot = self.cell, self.cell.robot
        cell.start_episode(rng)
        goal_yaw_rad, above_m = cell.goal_yaw_rad, rng.uniform(*_HOVER_M)
        tool_m = np.append(cell.goal_position_m[:2], robot.things[1].height_m + above_m)
        cell.reset(tool_m, tool_m[:2])
        self.tilt(rng)
        cell.place_goal(cell.tool_position_m[:2] + rng.normal(0, _HOVER_ASIDE_M, 2), goal_yaw_rad)
        cell.pose_joints(cell.joint_positions_rad)  # updates the frames

    def dress(self, appearance: Appearance, rng: np.random.Generator) -> Appearance:
        cell = self.cell
        if not cell.robot.camera.on_wrist:
            appearance = seen_from(_random_view(cell, rng), appearance, cell, rng)
        if cell.robot.carried and self.may_hide_peg() and rng.random() < _NO_OBJECT_SHARE:
            appearance = replace(appearance, hidden=(*appearance.hidden, "peg"))
        # Of the goals, only a fixture has a shape that a print cannot be taken for.
        if cell.robot.seated_depth_m and rng.random() < _CAMOUFLAGE_SHARE:
            appearance = replace(appearance, table=camouflage(rng, cell.robot.goal_rgb))
        # Real paint is often darker than the colour that a scene file gives.
        darker = 0.3 * rng.random((2, 1)) ** 2 * (cell.task.goal_rgb, cell.task.held_rgb)
        peg_shift_rgb = appearance.peg_shift_rgb - darker[1]
        if cell.robot.carried and rng.random() < _OTHER_BLUE_SHARE:
            peg_shift_rgb = _any_blue(rng) - cell.task.held_rgb
        self._cube = self._stray_cube(rng)
        strays = (*_lamps(rng), *self._near_the_tool(rng), *self._in_the_hole(rng))
        strays += (self._cube,) if self._cube else ()
        return replace(
            appearance,
            goal_shift_rgb=triple(appearance.goal_shift_rgb - darker[0]),
            peg_shift_rgb=triple(peg_shift_rgb),
            bowl=(),  # it would be labelled as no bowl
            on_base=(*appearance.on_base, *strays),
            clutter=(*filterfalse(_is_blue_cube, appearance.clutter), *self._like_the_object(rng)),
        )

    def _stray_cube(self, rng: np.random.Generator) -> Clutter | None:
        """Or the detector would trust a cube only beside a bowl and an open hand."""
        robot = self.cell.robot
        place_m = rng.uniform(robot.workspace_min_m, robot.workspace_max_m) * (1, 1, 0)
        is_free = dist(place_m, self.cell.goal_position_m) > _CLEAR_OF_GOAL_M
        if robot.wrist_camera or not is_free or rng.random() > _STRAY_CUBE_SHARE:
            return None
        return props.block(place_m, _any_blue(rng).tolist(), rng)

    def _in_the_hole(self, rng: np.random.Generator) -> list[Clutter]:
        """An earlier part that still stands in the fixture is not the one in the hand."""
        cell = self.cell
        is_clear = cell.tool_position_m[2] > 0.075 or np.hypot(*cell.offset_m[:2]) > 0.04
        if not (cell.robot.seated_depth_m and is_clear and rng.random() < _OCCUPIED_SHARE):
            return []
        half_size_m = triple(np.append(cell.robot.things[0].half_size_m, 0.035))
        middle_m, rgb = cell.goal_position_m + (0, 0, 0.04), triple(np.array(cell.task.held_rgb))
        return [Clutter("box", triple(middle_m), half_size_m, cell.goal_yaw_rad, rgb)]

    def _near_the_tool(self, rng: np.random.Generator) -> list[Clutter]:
        """A red cube in the fingers or under them is no disc, and a hand may hold anything."""
        robot, tool_m = self.cell.robot, self.cell.tool_position_m
        if robot.held_length_m or rng.random() > 2 * _HELD_SHARE:
            return []
        if rng.random() < 0.5:
            (item,) = props.clutter(1, np.zeros((2, 2)), rng)
            place_m = triple(tool_m + rng.normal((0, 0, -0.01), 0.008))
            return [item._replace(position_m=place_m, rgb=triple(np.multiply(item.rgb, _NO_BLUE)))]
        place_m = tool_m + rng.normal(0, rng.choice((0.003, 0.04)), 3)
        return [] if robot.carried else [props.block(place_m * (1, 1, rng.integers(2)), RED, rng)]

    def _like_the_object(self, rng: np.random.Generator) -> list[Clutter]:
        """Small things of any hue but blue, and blue things that even from afar are no cube."""
        robot, found = self.cell.robot, []
        area_m = np.array([robot.workspace_min_m, robot.workspace_max_m])[:, :2]
        for _ in range(rng.choice((0, 2, 5))):
            rgb = RED if rng.random() < 0.2 else _any_other_hue(rng)
            block = props.block(np.append(rng.uniform(*area_m), 0.0), rgb, rng)
            found.append(block._replace(shape=rng.choice(("box", "box", "cylinder", "ellipsoid"))))
        for _ in range(rng.choice((0, 0, 1, 3))):
            item = props.like_goal(_any_blue(rng).tolist(), area_m + [[-0.2], [0.2]], rng)
            least_m, most_m = min(item.half_size_m), max(item.half_size_m)
            if most_m > 0.045 or most_m > 2.2 * least_m:
                found.append(item)
        return found


def _any_blue(rng: np.random.Generator) -> np.ndarray:
    """From navy to azure and pale blue."""
    rgb = np.add(_BLUE, (rng.uniform(-0.1, 0.08), rng.uniform(-0.2, 0.3), 0.15))
    return rng.triangular(0.2, 0.8, 1) * (rgb + 0.5 * rng.random() ** 3 * (1 - rgb))


def _any_other_hue(rng: np.random.Generator) -> Sequence[float]:
    """The nearer it is to blue, the more a detector can learn from it."""
    first, last = _BLUE_HUES
    hue = last + rng.beta(0.6, 0.6) * (1 + first - last)
    return hsv_to_rgb(hue % 1, rng.uniform(0.4, 1), rng.uniform(0.15, 1))


def _is_blue_cube(item: Clutter) -> bool:
    """To label one as clutter would teach the detector to doubt every real one."""
    (hue, saturation, _), sizes_m = rgb_to_hsv(*item.rgb), item.half_size_m
    is_cube = item.shape == "box" and max(sizes_m) < min(0.04, 2 * min(sizes_m))
    return is_cube and saturation > 0.25 and _BLUE_HUES[0] < hue < _BLUE_HUES[1]


def _lamps(rng: np.random.Generator) -> list[Clutter]:
    """On both sides of the base, as a Panda has them, and mostly blue."""
    if rng.random() > _LAMPS_SHARE:
        return []
    rgb = rng.uniform((0, 0, 0.8), (0.3, 0.6, 1)) if rng.random() < 0.7 else rng.random(3)
    place_m = rng.uniform((-0.1, 0.03, 0.0), (0.08, 0.11, 0.1))
    return [part for y in (-1, 1) for part in props.lamp(place_m * (1, y, 1), rgb.tolist(), rng)]


def _relisted(sample: Labelled, cell: Cell, camera: str) -> Labelled:
    """With a row for each pretrained keypoint. Those that this cell lacks are not in view."""
    names = PRETRAINED[camera]
    rows = [names.index(name) for name in pretrained_names(cell.robot, camera)]
    keypoints, in_view = np.zeros((len(names), 2), np.float32), np.zeros(len(names), np.float32)
    keypoints[rows], in_view[rows] = sample.keypoints, sample.in_view
    return Labelled(sample.image, keypoints, in_view)


def _random_view(cell: Cell, rng: np.random.Generator) -> Pinhole:
    """Anywhere but behind the arm, with any lens, and with about the workspace in view."""
    robot, kind = cell.robot, rng.random()
    size_m = size_of_m(robot)
    if kind < _CALIBRATED_SHARE:
        return calibrated_view(robot, rng)
    if kind < _CALIBRATED_SHARE + _USUAL_STAND_SHARE:
        back = direction(radians(rng.normal(0, 8)), radians(rng.normal(42, 5)))
        fov_deg, span_m = rng.uniform(38, 54), size_m * rng.uniform(1.1, 1.6)
    else:
        back = direction(rng.uniform(-0.62 * pi, 0.62 * pi), radians(rng.triangular(5, 32, 85)))
        fov_deg, span_m = rng.uniform(35, 75), size_m * rng.triangular(0.8, 1.3, 2.4)
    target_m = robot.middle_m + size_m * rng.normal((-0.1, 0, 0.07), 0.1)
    position_m = target_m + back * max(span_m / 2 / tan(radians(fov_deg) / 2), 1.1 * size_m)
    position_m[2] = max(position_m[2], 0.1 * size_m)
    down = np.array([*rng.normal(0, 0.05, 2), -1])
    return Pinhole(Pose.looking_at(position_m, target_m, down), fov_deg)
