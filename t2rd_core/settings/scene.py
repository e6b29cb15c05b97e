"""The user's table, goal and camera: what a scene file holds. The defaults are our own cell."""

from __future__ import annotations

import logging
import re
from math import dist, hypot
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from t2rd_core.arms.built_in import OWN_SCENE_KEYS, over_scene_of
from t2rd_core.arms.settings import Metres, Newtons, Number, Point, split_numbers
from t2rd_core.cameras.calibration_files import read_calibration
from t2rd_core.errors import InputError
from t2rd_core.files import like_settings, read_yaml, to_versioned_yaml, user_path
from t2rd_core.migrations import SCENE
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_core.typed import as_text
from t2rd_core.validation import CheckedSettings

FORMAT_VERSION = SCENE.version
# Where goals and starts lie unless they are given, as shares of the workspace from its low corner.
_GOAL_SHARES = ((16 / 42, 6 / 52), (36 / 42, 46 / 52))
_START_SHARES = ((1 / 42, 16 / 52), (16 / 42, 36 / 52))
_LEAST_WORKSPACE_M = 0.05
_LEAST_PLAY_M = 0.002
CAMERA_PREFIXES = {IMAGE: "camera", WRIST_IMAGE: "wrist_camera"}  # of its keys, by its input
CAMERA_KEYS = ("position_m", "orientation_xyzw", "looks_at_m", "fov_deg")
_COLOURS = ("goal_rgb", "peg_rgb", "part_rgb", "object_rgb")
MESH_KEYS = ("part_mesh", "fixture_mesh", "object_mesh")
LOOK_KEYS = (*_COLOURS, *MESH_KEYS)  # these make things that the shipped encoder has not seen
_KEYS_OF_TASKS = {  # by how they begin
    "reach": ("disc_",),
    "peg": ("box_", "peg_"),
    "insert": ("part_", "fixture_", "clearance_", "yaw_"),
    "pick": ("object_", "bowl_", "yaw_"),
}


def _numbers(count: int) -> Any:
    return Field(min_length=count, max_length=count)


def _as_shares(rgb: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(level / 255 for level in rgb) if max(rgb) > 1 else rgb


def _from_hex(value: Any) -> Any:
    if not isinstance(value, str) or not value.strip().startswith("#"):
        return value
    if not re.fullmatch(r"([0-9a-fA-F]{3}){1,2}", digits := value.strip()[1:]):
        raise ValueError('a colour in hex is "#rrggbb" or "#rgb"')
    digits = re.sub("(.)", r"\1\1", digits) if len(digits) == 3 else digits
    return [level / 255 for level in bytes.fromhex(digits)]


_Typed = BeforeValidator(split_numbers)
Numbers = Annotated[tuple[Number, ...], _Typed]
Xy = Annotated[tuple[Metres, ...], _numbers(2), _Typed]
Size = Annotated[Number, Field(gt=0, le=0.5)]
Scale = Annotated[Number, Field(gt=0, le=1000)]
Colour = Annotated[
    tuple[Annotated[Number, Field(ge=0, le=255)], ...],
    _numbers(3),
    _Typed,
    BeforeValidator(_from_hex),
    AfterValidator(_as_shares),
]
CameraPoint = Annotated[tuple[Annotated[Number, Field(ge=-5, le=5)], ...], _numbers(3), _Typed]
Turn = Annotated[tuple[Number, ...], _numbers(4), _Typed]
FieldOfView = Annotated[Number, Field(ge=5, le=150)]
Box = tuple[tuple[float, ...], tuple[float, ...]]


class CameraKeys(NamedTuple):
    """What a scene says about one camera. A wrist camera's positions are in the flange's frame."""

    position_m: tuple[float, ...] | None
    orientation_xyzw: tuple[float, ...] | None
    looks_at_m: tuple[float, ...] | None
    fov_deg: float | None
    on_wrist: bool


class Scene(CheckedSettings):
    """The keys of a scene file.

    Positions are in the arm's base frame, except that a wrist camera's are in the flange's frame.
    """

    table_height_m: Metres = 0.0
    """The height (z) of the table top. It is negative under a raised base."""
    workspace_min_xy_m: Xy = (0.29, -0.26)
    """The lower corner of the area in which the tool may move."""
    workspace_max_xy_m: Xy = (0.71, 0.26)
    """The upper corner of the area in which the tool may move. Each side must be 5 cm or longer."""
    goal_min_xy_m: Xy | None = None
    """The lower corner of the area in which goals lie, inside the workspace. The default is the
    default cell's, stretched with the workspace."""
    goal_max_xy_m: Xy | None = None
    """The upper corner of the area in which goals lie."""
    start_min_xy_m: Xy | None = None
    """The lower corner of the area in which the tool starts, inside the workspace. The default is
    the default cell's, stretched with the workspace."""
    start_max_xy_m: Xy | None = None
    """The upper corner of the area in which the tool starts."""
    start_joints_rad: Numbers | None = None
    """Roughly your arm's joint positions at the start, which choose its posture and the hand's yaw.
    By default they come from inverse kinematics."""
    fingertips_m: Point | None = None
    """The position of the fingertips in the flange's frame. By default they are as far out as the
    drawn hand reaches."""
    gripper_joints: dict[str, Number] = Field(default_factory=dict)
    """The gripper's joint positions by name, in radians or metres, such as `{finger_joint: 0.4}`.
    By default it is closed, or closed on what it holds. The built-in Panda has
    `panda_finger_joint1`, from 0 to 0.04."""

    goal_rgb: Colour | None = None
    """The colour of the disc, the box, the fixture or the bowl, which is red by default. The
    look-alike objects of training follow this colour."""
    disc_radius_m: Size = 0.035
    """The radius of the disc in reach. Success is within 3 cm of its centre, whatever its
    radius."""
    box_opening_m: Size = 0.08
    """The width of the box's opening in peg. It must exceed the peg's diameter by 2 mm or more."""
    box_height_m: Annotated[Size, Field(ge=0.02)] = 0.06
    """The height of the box in peg. Success is the peg's tip a third of the way down."""
    peg_radius_m: Size = 0.02
    """The radius of the peg."""
    peg_length_m: Size = 0.0866
    """How far the peg sticks out beyond the fingertips. It must be at least `box_height_m`."""
    peg_rgb: Colour = (0.55, 0.9, 0.55)
    """The colour of the peg."""

    yaw_range_deg: Annotated[Number, Field(ge=0, le=180)] = 45.0
    """How far the fixture of insert or the object of pick may be turned either way. A cube has
    every yaw within 45, and a longer box needs 90."""
    part_mesh: str | None = None
    """A STEP, STL, OBJ, 3MF or GLB file of the part in insert, upright as it goes in and with the
    fingers along y. Its origin does not matter. The default part is a block of 30 × 20 × 70 mm."""
    part_mesh_scale: Scale | None = None
    """The metres in one unit of the part's mesh. The default is the unit that the file declares, or
    else millimetres or metres. You are asked for it if more than one unit is plausible."""
    part_rgb: Colour = (0.55, 0.9, 0.55)
    """The colour of the part."""
    part_slip_force_n: Newtons = 24.0
    """Above this force, the part slides up or down in the fingers. The default is the friction of
    two pads, each with 20 N and a coefficient of 0.6."""
    clearance_m: Annotated[Number, Field(ge=0.0002, le=0.02)] = 0.003
    """The gap between the part and its hole, on each side. Leave it out if you give
    `fixture_mesh`."""
    fixture_mesh: str | None = None
    """A mesh of the fixture, turned as when `part_mesh` is seated. The tightest hole, set of holes
    or post that takes the part gives the clearance. The default is a block around one hole."""
    fixture_mesh_scale: Scale | None = None
    """The metres in one unit of the fixture's mesh. The default is the unit that the file declares,
    or else the part's."""
    object_size_m: Annotated[tuple[Size, ...], _numbers(3), _Typed] = (0.04, 0.04, 0.04)
    """The size of the box that is picked. It weighs 50 g, whatever its size."""
    object_mesh: str | None = None
    """A mesh to pick in place of that box, upright as it lies. The fingers grasp it near its top,
    across its narrowest direction."""
    object_mesh_scale: Scale | None = None
    """The metres in one unit of the object's mesh. The default is chosen as for
    `part_mesh_scale`."""
    object_rgb: Colour = (0.1, 0.25, 0.85)
    """The colour of the object. Keep other objects of this colour off the table."""
    bowl_radius_m: Size = 0.075
    """The radius of the bowl in pick. Its height is 53% of the radius."""
    mesh_up_axis: Literal["x", "y", "z"] | None = None
    """The axis that is up in the meshes. The default is y in glTF, what a DAE file declares, and
    otherwise z."""
    guess_mesh_unit: bool = False
    """Whether to take a mesh with no scale for millimetres if it is over 0.5 units long, and
    otherwise for metres, whatever it declares. Runs and policies of version 0.2 have this set."""

    camera_on_wrist: bool = False
    """Whether the first camera is on the wrist. By default it then sits 8 cm ahead of the tool's
    axis and at least 19 cm above the tool's tip, and looks down."""
    camera_position_m: CameraPoint | None = None
    """The position of the camera's optical centre. By default the camera faces the arm across the
    workspace."""
    camera_orientation_xyzw: Turn | None = None
    """The orientation of the optical frame (z forward, y down) as a unit quaternion. It needs
    `camera_position_m`, and excludes `camera_looks_at_m`."""
    camera_looks_at_m: CameraPoint | None = None
    """The point at which a level camera looks. It needs `camera_position_m`. The default is the
    middle of the workspace."""
    camera_fov_deg: FieldOfView | None = None
    """The field of view of the policy's square image. The default is 42 in the `fast` and
    `thorough` presets, 50 in `paper` and under the `papers` protocol, and 100 on the wrist."""

    wrist_camera: bool = False
    """Whether to add a second camera, on the wrist. Any key that starts with `wrist_camera_` also
    adds it, and insert and pick always have it."""
    wrist_camera_position_m: CameraPoint | None = None
    """The position of the second camera. The default is as with `camera_on_wrist`, but in insert
    and pick it is 8 cm ahead of the fingertips and 6 cm above them."""
    wrist_camera_orientation_xyzw: Turn | None = None
    """The orientation of the second camera's optical frame, as a unit quaternion."""
    wrist_camera_looks_at_m: CameraPoint | None = None
    """The point at which the second camera looks. In insert and pick, the default is 5 cm below the
    fingertips, or the end of a longer part."""
    wrist_camera_fov_deg: FieldOfView | None = None
    """The second camera's field of view. The default is 100, or a RealSense D405's 58 in insert and
    pick."""

    @model_validator(mode="after")
    def _check_places(self) -> Scene:
        low, high = np.array(self.workspace_min_xy_m), np.array(self.workspace_max_xy_m)
        if (high - low < _LEAST_WORKSPACE_M).any():
            raise ValueError(
                f"workspace_max_xy_m must exceed workspace_min_xy_m by {_LEAST_WORKSPACE_M} or more"
            )
        for name, (least, most) in (("goal", self.goal_xy_m), ("start", self.start_xy_m)):
            if (np.diff(np.array([low, least, most, high]), axis=0) < 0).any():
                raise ValueError(
                    f"{name}_min_xy_m to {name}_max_xy_m, {list(least)} to {list(most)}, "
                    "must be a box inside the workspace"
                )
        return self

    @model_validator(mode="after")
    def _check_peg(self) -> Scene:
        if self.box_opening_m < 2 * self.peg_radius_m + _LEAST_PLAY_M:
            raise ValueError("the peg does not fit; box_opening_m must exceed twice peg_radius_m")
        if self.peg_length_m < self.box_height_m:
            raise ValueError("peg_length_m must be box_height_m or more, or the hand meets the rim")
        return self

    @model_validator(mode="after")
    def _check_meshes(self) -> Scene:
        needs = {f"{key}_scale": key for key in MESH_KEYS} | {"fixture_mesh": "part_mesh"}
        for key, mesh in needs.items():
            if getattr(self, key) and not getattr(self, mesh):
                raise ValueError(f"{key} needs {mesh}")
        if self.object_mesh and "object_size_m" in self.given:
            raise ValueError("give object_mesh or object_size_m, not both")
        if self.fixture_mesh and "clearance_m" in self.given:
            raise ValueError("fixture_mesh has a clearance of its own; leave clearance_m out")
        return self

    @model_validator(mode="after")
    def _check_cameras(self) -> Scene:
        for image, (position, turn, target, *_) in self.cameras.items():
            name = CAMERA_PREFIXES[image]
            if turn and target:
                raise ValueError(f"give {name}_orientation_xyzw or {name}_looks_at_m, not both")
            if (turn or target) and not position:
                raise ValueError(f"the camera's direction needs {name}_position_m beside it")
            if turn and abs(hypot(*turn) - 1) > 0.05:
                raise ValueError(f"{name}_orientation_xyzw must be a quaternion of length 1")
            if position and target and dist(position, target) < 0.01:
                raise ValueError(f"{name}_looks_at_m must lie away from {name}_position_m")
        position = self.camera_position_m
        if position and not self.camera_on_wrist and position[2] <= self.table_height_m:
            raise ValueError("camera_position_m must lie above table_height_m")
        return self

    @property
    def cameras(self) -> dict[str, CameraKeys]:
        """The scene's cameras, by the name of the policy's input that each one feeds."""
        cameras = {}
        for name, prefix in CAMERA_PREFIXES.items():
            position, turn, target, fov = (getattr(self, f"{prefix}_{key}") for key in CAMERA_KEYS)
            if name == IMAGE or getattr(self, prefix) or position or turn or target or fov:
                on_wrist = self.camera_on_wrist if name == IMAGE else name == WRIST_IMAGE
                cameras[name] = CameraKeys(position, turn, target, fov, on_wrist)
        return cameras

    @property
    def goal_xy_m(self) -> Box:
        return self._box(self.goal_min_xy_m, self.goal_max_xy_m, _GOAL_SHARES)

    @property
    def start_xy_m(self) -> Box:
        return self._box(self.start_min_xy_m, self.start_max_xy_m, _START_SHARES)

    @property
    def given(self) -> dict[str, Any]:
        # Where arms have defaults of their own, the Panda's value is a choice too.
        named = OWN_SCENE_KEYS & self.model_fields_set
        chosen = self.model_dump(mode="json", include=named, exclude_none=True)
        return chosen | self.model_dump(mode="json", exclude_defaults=True)

    def idle_warnings(self, task: str, arm: str | None = None) -> list[str]:
        """Of the keys that only other tasks read. The user's own task may read any."""
        readers = {
            key: [name for name, starts in _KEYS_OF_TASKS.items() if key.startswith(starts)]
            for key, value in self.given.items()
            if value != over_scene_of(arm, {}).get(key)
        }
        return [
            f"{key} has no effect: it is for {' or '.join(names)}, and this task is {task}"
            for key, names in readers.items()
            if names and task in _KEYS_OF_TASKS and task not in names
        ]

    def to_yaml(self) -> str:
        return to_versioned_yaml(self.given, FORMAT_VERSION)

    def _box(self, least: Xy | None, most: Xy | None, shares: Box) -> Box:
        low, high = np.array(self.workspace_min_xy_m), np.array(self.workspace_max_xy_m)
        usual = (low + (high - low) * np.array(shares)).round(6).tolist()
        return least or tuple(usual[0]), most or tuple(usual[1])


def load_scene(given: Any, arm: str | None = None) -> Scene:
    """Reads a scene from a file or a mapping. A calibration gives only its field of view."""
    source, folder = "scene", Path()
    if isinstance(given, str | Path):
        path = user_path(given)
        source, folder, given = str(path), path.parent, read_yaml(path)
        if not given:
            raise InputError(f"{path} is empty; fill it in, or give no scene for the default cell")
    if not isinstance(given, dict):
        raise InputError("scene must name a YAML file, or hold `key: value` lines")
    values = SCENE.upgraded(SCENE.stamped(like_settings(given, source)), source)
    values.pop("calibration", None)  # what `t2rd calibrate` measured beside the scene's keys
    if empty := [key for key in _COLOURS if values.get(key, True) is None]:
        raise InputError(f'{source}: {empty[0]} is empty; # starts a comment, so write "#rrggbb"')
    for name in CAMERA_PREFIXES.values():
        if calibration := values.pop(f"{name}_calibration", None):
            if f"{name}_fov_deg" in values:
                raise InputError(f"{source}: give {name}_calibration or {name}_fov_deg, not both")
            lens = read_calibration(folder / user_path(str(as_text(calibration))))
            if lens.doubt:
                logging.getLogger(__name__).warning("%s: %s", source, lens.doubt)
            values[f"{name}_fov_deg"] = round(lens.fov_deg, 2)
    for name in MESH_KEYS:
        if values.get(name):  # absolute, since a run and a policy file keep the scene
            values[name] = str((folder / user_path(str(as_text(values[name])))).absolute())
    return Scene.checked(over_scene_of(arm, values), source)
