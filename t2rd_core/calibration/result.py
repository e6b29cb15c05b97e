"""What a calibration has measured, and its file: a scene with one more key, `calibration`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from t2rd_core.arms.settings import Metres, Point
from t2rd_core.errors import InputError
from t2rd_core.files import Place, output_path, read_yaml, to_versioned_yaml, user_path, write_whole
from t2rd_core.geometry import intrinsics
from t2rd_core.geometry.pose import Pose
from t2rd_core.migrations import SCENE
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.spec import IMAGE
from t2rd_core.settings.scene import CAMERA_KEYS, CAMERA_PREFIXES, Scene
from t2rd_core.validation import CheckedSettings

KEY = "calibration"
TABLE, TOOL_LENGTH, TABLE_POINT = "table_height_m", "tool_length_m", "table_point_m"  # of `errors`
_HEADER = "# A T2RD calibration: for calibration:=, for Controller, and for --scene.\n"
_OF_CAMERAS = [f"{prefix}_{key}" for prefix in CAMERA_PREFIXES.values() for key in CAMERA_KEYS]


class CameraDetails(CheckedSettings):
    """What a calibration knows of a camera beside its pose."""

    delay_s: Annotated[float, Field(ge=0, le=2)] = 0.0
    """The time from taking an image to its arrival."""
    lens: Lens | None = None
    """The intrinsics, for a camera that tells none."""
    lens_is_fitted: bool = False
    """Whether the lens was fitted with the pose. It is then used in place of any CameraInfo."""


class Details(CheckedSettings):
    """The keys under `calibration`."""

    tool_offset_m: Point | None = None
    """The tool's tip in the flange's frame."""
    held_length_m: Metres = 0.0
    """How far the policy's peg or part stuck out. `tool_offset_m` is only for such a policy."""
    joint_offsets_rad: dict[str, Annotated[float, Field(ge=-0.3, le=0.3)]] = {}
    """What is added to each joint's reading."""
    cameras: dict[str, CameraDetails] = {}
    """Each camera's lens and delay, by the policy's input."""
    errors: dict[str, Annotated[float, Field(ge=0)]] = {}
    """The estimated standard error of each quantity that was measured."""
    notes: tuple[str, ...] = ()
    """What could not be measured, and why."""


@dataclass(frozen=True)
class Calibration:
    """The measured cameras, table and tool of one cell. Lengths are in metres."""

    poses: Mapping[str, Pose]  # by input; in the base frame, or for the wrist's in the flange's
    fovs_deg: Mapping[str, float | None]
    table_height_m: float | None  # None if it was neither measured nor stated
    details: Details
    trained_scene: Mapping[str, Any] = field(default_factory=dict)  # is written with the rest

    @property
    def errors(self) -> Mapping[str, float]:
        return self.details.errors

    def camera(self, name: str) -> CameraDetails:
        return self.details.cameras.get(name) or CameraDetails()

    def to_dict(self) -> dict[str, Any]:
        values = dict(self.trained_scene)
        for name, pose in self.poses.items():
            prefix, fov_deg = CAMERA_PREFIXES[name], self.fovs_deg[name]
            values.pop(f"{prefix}_looks_at_m", None)
            values[f"{prefix}_position_m"] = pose.position_m.round(5).tolist()
            values[f"{prefix}_orientation_xyzw"] = pose.orientation_xyzw.round(6).tolist()
            values |= {f"{prefix}_fov_deg": round(fov_deg, 2)} if fov_deg else {}
        values.pop(TABLE, None)
        if self.table_height_m is not None:
            values[TABLE] = self.table_height_m
        return values | {KEY: self.details.model_dump(mode="json", exclude_defaults=True)}

    def to_yaml(self) -> str:
        return _HEADER + to_versioned_yaml(self.to_dict(), SCENE.version)

    def save(self, path: Place) -> None:
        """Replaces an earlier calibration, but no other file."""
        write_whole(calibration_path(path), self.to_yaml())

    @classmethod
    def load(cls, path: Place) -> Calibration:
        return cls.from_dict(read_yaml(user_path(path), SCENE), str(path))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], source: str) -> Calibration:
        """A plain scene will do, such as `t2rd align` writes, if it has the camera's pose."""
        used = (TABLE, "camera_on_wrist", *_OF_CAMERAS)
        scene = Scene.checked({key: values[key] for key in used if key in values}, source)
        cameras = {name: keys for name, keys in scene.cameras.items() if keys.orientation_xyzw}
        if IMAGE not in cameras or scene.camera_on_wrist:
            raise InputError(
                f"{source} is no calibration: it lacks a fixed camera's camera_position_m and "
                "camera_orientation_xyzw; `t2rd calibrate` writes one"
            )
        details = Details.checked(values.get(KEY) or {}, f"{source}: {KEY}")
        for lens in filter(None, (camera.lens for camera in details.cameras.values())):
            try:
                model, distortion = intrinsics.read_distortion(lens.model, lens.distortion)
                intrinsics.check(lens.width_px, lens.height_px, lens.matrix, model, distortion)
            except InputError as error:
                raise InputError(f"{source}: {error}") from None
        return cls(
            {
                name: Pose.of(x.position_m or (), x.orientation_xyzw or ())
                for name, x in cameras.items()
            },
            {name: keys.fov_deg for name, keys in cameras.items()},
            scene.table_height_m if TABLE in values else None,
            details,
            {key: value for key, value in values.items() if key != KEY},
        )

    def __str__(self) -> str:
        """One line, with the estimated errors."""
        errors, details = self.errors, self.details
        parts = [
            "the camera is at ({:.3f}, {:.3f}, {:.3f}) m".format(*self.poses[IMAGE].position_m)
        ]
        if TABLE_POINT in errors:
            parts[0] += f" and places points on the table to {1000 * errors[TABLE_POINT]:.1f} mm"
        if TABLE in errors:
            parts.append(f"the table is at {_in_mm(self.table_height_m, errors[TABLE])}")
        if TOOL_LENGTH in errors and details.tool_offset_m:
            length_m = math.hypot(*details.tool_offset_m)
            parts.append(f"the tip is {_in_mm(length_m, errors[TOOL_LENGTH])} from the flange")
        if offsets_rad := list(details.joint_offsets_rad.values()):
            parts.append(f"joint zeros are up to {np.degrees(np.abs(offsets_rad).max()):.1f}° off")
        return "; ".join([*parts, *details.notes])


def calibration_path(given: Place) -> Path:
    """Where a calibration may be written. Ask before the arm moves."""
    return output_path(given, (), mark=_HEADER.encode())


def _in_mm(value_m: float | None, error_m: float) -> str:
    return f"{1000 * (value_m or 0.0):.1f} ± {1000 * error_m:.1f} mm"
