"""Make a real lens look like the ideal one that the policy was trained with."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from t2rd_core.errors import Problem
from t2rd_core.geometry import intrinsics

# Calibration alone is off by about this much, so a smaller shortfall is not worth a report.
FOV_SLACK_DEG = 1.0
_ASPECT_SLACK = 0.02
_OVERSAMPLING = 2  # as the simulator renders
STRAIGHT_AHEAD = np.eye(3)


@dataclass(frozen=True)
class Lens:
    """A camera's calibration, for images of `width_px` by `height_px`."""

    width_px: int
    height_px: int
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    model: str = ""
    distortion: tuple[float, ...] = (0.0,) * 5
    doubt: str | None = field(default=None, compare=False)  # why it may not be this camera's

    @classmethod
    def ideal(cls, width_px: int, height_px: int, vertical_fov_deg: float) -> Lens:
        focal_px = height_px / 2 / math.tan(math.radians(vertical_fov_deg) / 2)
        centre_px = ((width_px - 1) / 2, (height_px - 1) / 2)
        return cls(width_px, height_px, (focal_px, focal_px), centre_px)

    @classmethod
    def assumed(cls, rgb: np.ndarray, fov_deg: float) -> Lens:
        """The ideal lens that gives this field of view to the image's central square."""
        height_px, width_px = rgb.shape[:2]
        lens = cls.ideal(width_px, height_px, fov_deg)
        return lens.zoomed(min(width_px, height_px) / height_px)

    @classmethod
    def from_camera_info(cls, info: Any, image_topic: str) -> Lens | None:
        """None for an uncalibrated camera. Binning is left to `resized`."""
        # By image_proc's convention a topic such as image_rect is undistorted, and P describes it.
        # A RealSense D405's image_rect_raw is not, before realsense-ros 4.57.4.
        rectified = "_rect" in image_topic.replace("_rect_raw", "") and info.p[0] != 0
        matrix = np.reshape(info.p, (3, 4)) if rectified else np.reshape(info.k, (3, 3))
        model, given = ("", []) if rectified else (info.distortion_model, list(info.d))
        if matrix[0, 0] == 0:
            return None
        model, distortion = intrinsics.read_distortion(model, given)
        roi = info.roi
        intrinsics.check(info.width, info.height, matrix, model, distortion)
        return cls(
            roi.width or info.width,
            roi.height or info.height,
            (float(matrix[0, 0]), float(matrix[1, 1])),
            (float(matrix[0, 2]) - roi.x_offset, float(matrix[1, 2]) - roi.y_offset),
            model,
            distortion,
            intrinsics.find_doubt(info.width, info.height, matrix),
        )

    @property
    def matrix(self) -> np.ndarray:
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        return np.array([[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]])

    @property
    def fov_deg(self) -> float:
        """The field of view of the widest square around the optical axis that the image holds."""
        (cx, cy), right, bottom = self.centre_px, self.width_px - 0.5, self.height_px - 0.5
        edges_px = np.array([[[-0.5, cy], [right, cy], [cx, -0.5], [cx, bottom]]])
        rays = self.opencv.undistortPoints(edges_px, self.matrix, np.array(self.distortion))
        return math.degrees(2 * math.atan(np.hypot(*rays.reshape(-1, 2).T).min()))

    def resized(self, width_px: int, height_px: int) -> Lens:
        """The same lens behind a binned or scaled image."""
        scale = width_px / self.width_px
        if abs(height_px / self.height_px / scale - 1) > _ASPECT_SLACK:
            raise Problem(
                f"the calibration is for {self.width_px}x{self.height_px}, but the images are "
                f"{width_px}x{height_px}",
                "calibrate at the resolution in use",
            )
        return self._scaled(scale, width_px, height_px)

    def halved(self) -> Lens:
        return self._scaled(0.5, self.width_px // 2, self.height_px // 2)

    def zoomed(self, factor: float) -> Lens:
        return replace(self, focal_px=(self.focal_px[0] * factor, self.focal_px[1] * factor))

    def shows(self, rays: np.ndarray) -> np.ndarray:
        """Whether each of [..., 2] rays, at a depth of 1, is in the image, distortion aside."""
        pixels = rays * self.focal_px + self.centre_px
        return ((pixels > 0) & (pixels < (self.width_px - 1, self.height_px - 1))).all(axis=-1)

    def ray_of(self, pixel: Sequence[float] | np.ndarray) -> np.ndarray:
        """[3], in the optical frame and at a depth of 1."""
        point = np.array([[pixel]], float)
        ray = self.opencv.undistortPoints(point, self.matrix, np.array(self.distortion))
        return np.append(ray.ravel(), 1.0)

    def pixel_of(self, ray: np.ndarray) -> np.ndarray:
        still, distortion = np.zeros(3), np.array(self.distortion)
        found = self.opencv.projectPoints(ray[None, None], still, still, self.matrix, distortion)
        return np.asarray(found[0].ravel())

    def span_px(self, fov_deg: float) -> float:
        """How many rows this field of view takes up, leaving distortion aside."""
        return 2 * self.focal_px[1] * math.tan(math.radians(fov_deg) / 2)

    def _scaled(self, scale: float, width_px: int, height_px: int) -> Lens:
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        focal_px = (fx * scale, fy * scale)
        centre_px = ((cx + 0.5) * scale - 0.5, (cy + 0.5) * scale - 0.5)
        return replace(
            self, focal_px=focal_px, centre_px=centre_px, width_px=width_px, height_px=height_px
        )

    @property
    def opencv(self) -> Any:
        """The OpenCV module that knows this distortion model."""
        return cv2.fisheye if self.model == "equidistant" else cv2


def rectify(
    rgb: np.ndarray,
    lens: Lens,
    fov_deg: float,
    size_px: int,
    turn: np.ndarray = STRAIGHT_AHEAD,
    border: int = cv2.BORDER_REPLICATE,
) -> np.ndarray:
    """The square image of an ideal lens of `fov_deg`, ready to be area-resized to `size_px`.

    `turn` takes that ideal camera's rays to the real one's optical frame.
    Where the real lens is too narrow its edge is repeated, so that things keep their trained size.
    """
    lens = lens.resized(rgb.shape[1], rgb.shape[0])
    # Halving is an area mean too, and many times cheaper than undistorting every pixel.
    while min(lens.span_px(fov_deg), lens.width_px, lens.height_px) >= 2 * _OVERSAMPLING * size_px:
        lens = lens.halved()
        even = rgb[: 2 * lens.height_px, : 2 * lens.width_px]
        rgb = cv2.resize(even, (lens.width_px, lens.height_px), interpolation=cv2.INTER_AREA)
    maps = _maps(lens, fov_deg, size_px, tuple(turn.flat))
    return cv2.remap(rgb, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=border)


@lru_cache(maxsize=4)  # two cameras, and a window that moves
def _maps(
    lens: Lens, fov_deg: float, size_px: int, turn: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    # A whole multiple of `size_px`, for which the area mean is much faster.
    multiple = round(min(lens.span_px(fov_deg), lens.height_px) / size_px)
    side_px = size_px * min(max(1, multiple), _OVERSAMPLING)
    ideal = Lens.ideal(side_px, side_px, fov_deg)
    return lens.opencv.initUndistortRectifyMap(
        lens.matrix,
        np.array(lens.distortion),
        np.linalg.inv(np.reshape(turn, (3, 3))),
        ideal.matrix,
        (side_px,) * 2,
        cv2.CV_16SC2,
    )


@lru_cache(maxsize=2)
def narrow_lens_report(lens: Lens, trained_fov_deg: float, slack_deg: float) -> str | None:
    if lens.fov_deg >= trained_fov_deg - slack_deg:
        return None
    return (
        f"the lens is too narrow: it sees {lens.fov_deg:.1f} degrees, and the policy was trained "
        f"with {trained_fov_deg:.1f}"
    )


def camera_info_topic(image_topic: str) -> str:
    """Where drivers publish the calibration: beside the image, whatever its transport."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
