"""How far a camera is from the trained one, and what to do about it."""

from __future__ import annotations

from dataclasses import dataclass
from math import hypot

import numpy as np

from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.spec import IMAGE
from t2rd_core.settings.scene import CAMERA_PREFIXES, Scene

# For each axis, the words for its negative and its positive sense.
_MOVES = (("left", "right"), ("back", "forward"), ("down", "up"))
_TURNS = (("tilt {} down", "tilt {} up"), ("pan {} left", "pan {} right"),
          ("roll {} anticlockwise", "roll {} clockwise"))  # fmt: skip
_NOT_WORTH_SAYING = 0.1  # cm or degrees


@dataclass(frozen=True)
class Correction:
    """What takes the camera that was found to the trained one."""

    move_m: np.ndarray  # in the base frame
    turn_deg: np.ndarray  # a rotation vector in the found camera's optical frame
    found: Pose

    @classmethod
    def between(cls, found: Pose, trained: Pose) -> Correction:
        step = found.step_to(trained)
        return cls(step[:3], np.degrees(step[3:] @ found.rotation), found)

    @property
    def errors(self) -> dict[str, float]:
        """By the names that `t2rd tolerance` uses."""
        return {
            "camera_shift_m": hypot(*self.move_m),
            "camera_tilt_deg": hypot(*self.turn_deg[:2]),
            "camera_roll_deg": abs(float(self.turn_deg[2])),
        }

    def in_words(self) -> list[str]:
        """For someone who stands behind the camera. Forward is level, whatever its tilt."""
        heading_rad = np.arctan2(self.found.rotation[1, 0], self.found.rotation[0, 0])
        c, s = np.cos(heading_rad), np.sin(heading_rad)
        moves_cm = 100 * np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]]) @ self.move_m
        steps = [(f"move {{}} {_MOVES[n][int(x > 0)]}", x, " cm") for n, x in enumerate(moves_cm)]
        steps += [(_TURNS[n][int(x > 0)], x, "°") for n, x in enumerate(self.turn_deg)]
        return [
            words.format(f"{abs(size):.1f}{unit}")
            for words, size, unit in steps
            if abs(size) >= _NOT_WORTH_SAYING
        ]


def with_camera(scene: Scene, mount: Pose, fov_deg: float, name: str = IMAGE) -> Scene:
    """`mount` is in the flange's frame for a wrist camera, and else has z from the table top."""
    table_m = 0.0 if scene.camera_on_wrist or name != IMAGE else scene.table_height_m
    camera = {
        "position_m": (mount.position_m + (0, 0, table_m)).round(4).tolist(),
        "orientation_xyzw": mount.orientation_xyzw.round(5).tolist(),
        "looks_at_m": None,
        "fov_deg": round(fov_deg, 2),
    }
    keys = {f"{CAMERA_PREFIXES[name]}_{key}": value for key, value in camera.items()}
    return Scene.checked(scene.given | keys, "the camera that was found")
