"""Which numbers describe a lens that can exist, whether they come from a file or from a driver."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from t2rd_core.errors import Problem

# What ROS, Kalibr and others call a distortion model -> ROS's name. It is empty for an ideal lens.
_MODELS = {
    **dict.fromkeys(("", "none"), ""),
    **dict.fromkeys(("plumb_bob", "radtan", "radial_tangential", "brown_conrady"), "plumb_bob"),
    "rational_polynomial": "rational_polynomial",
    **dict.fromkeys(("equidistant", "equi", "fisheye", "kannala_brandt"), "equidistant"),
}
_COUNTS = (4, 5, 8, 12, 14)  # of OpenCV's pinhole model; each is the start of the next
_MAX_SIDE_PX = 65_535
# In image widths. A fisheye's full circle in a wide frame has 0.14.
_MIN_FOCAL, _MAX_FOCAL = 0.05, 100
_MAX_SKEW = 0.01  # of the focal length; OpenCV's functions ignore skew
_MAX_BEND = 0.35  # of the distance from the centre, halfway to the nearest edge
_USUAL_OFF_CENTRE, _USUAL_STRETCH, _MAX_STRETCH = 0.15, 1.15, 4
_AGAIN = "calibrate the camera again"


def ros_model(name: str) -> str:
    spelled = name.strip().lower().replace("-", "_").replace(" ", "_")
    if spelled not in _MODELS:
        raise Problem(
            f"unknown distortion model {name!r}", "calibrate with plumb_bob or equidistant"
        )
    return _MODELS[spelled]


def read_distortion(name: str, given: Sequence[float]) -> tuple[str, tuple[float, ...]]:
    """ROS's name of the model, and its coefficients. None but zeros are ever dropped."""
    model = ros_model(name)
    if not np.isfinite(given).all():
        raise Problem("the distortion coefficients hold impossible numbers", _AGAIN)
    if any(given) and len(given) not in _COUNTS:
        raise Problem(
            f"no distortion model has {len(given)} coefficients",
            "give 4, 5, 8, 12 or 14, with decimal points and not commas",
        )
    if model == "equidistant":
        count = 4
        if any(given[count:]):
            raise Problem(
                f"{name} has 4 coefficients, not {len(given)}", "correct the model's name"
            )
    elif model == "rational_polynomial" or any(given[5:]):
        # Luxonis and Orbbec drivers send them all as plumb_bob.
        model, count = "rational_polynomial", 14 if any(given[8:]) else 8
    else:
        count = 5
    return model, tuple(map(float, [*given, *[0.0] * count][:count]))


def check(
    width_px: int, height_px: int, matrix: np.ndarray, model: str, distortion: Sequence[float]
) -> None:
    """`matrix` is K or P, for the whole sensor."""
    (fx, skew, cx), (below, fy, cy), last_row = matrix[:, :3].tolist()
    if not (0 < width_px <= _MAX_SIDE_PX and 0 < height_px <= _MAX_SIDE_PX):
        raise Problem(f"{width_px}x{height_px} is an impossible size of image", _AGAIN)
    if not np.isfinite(matrix).all() or min(fx, fy) <= 0:
        raise Problem("the camera matrix holds impossible numbers", _AGAIN)
    if below or any(last_row[:2]):
        raise Problem(
            "the camera matrix is transposed or out of order",
            "write it by rows: fx, 0, cx, 0, fy, cy, 0, 0, 1",
        )
    is_focal = all(_MIN_FOCAL <= focal / width_px <= _MAX_FOCAL for focal in (fx, fy))
    if not is_focal or max(fx / fy, fy / fx) > _MAX_STRETCH:
        raise Problem(
            f"no lens has focal lengths of {fx:g} and {fy:g} px in an image {width_px} px wide",
            "give them in pixels, not in millimetres",
        )
    if not (0 < cx < width_px and 0 < cy < height_px):
        raise Problem(
            f"the optical centre ({cx:g}, {cy:g}) lies outside the {width_px}x{height_px} image",
            "give the size of the images that were calibrated",
        )
    if abs(skew) > _MAX_SKEW * fx:
        raise Problem(f"no sensor has a skew of {skew:g} px", "calibrate with no skew")
    reach = min(width_px / fx, height_px / fy) / 4
    if not _bend(reach, model, distortion) <= _MAX_BEND:
        raise Problem(
            "no lens bends as much as these distortion coefficients say",
            "check their order, their decimal points and the model's name",
        )


def find_doubt(width_px: int, height_px: int, matrix: np.ndarray) -> str | None:
    """What is possible, but more often a calibration that was made at another resolution."""
    (fx, _, cx), (_, fy, cy) = matrix[:2, :3].tolist()
    if max(abs(cx / width_px - 0.5), abs(cy / height_px - 0.5)) > _USUAL_OFF_CENTRE:
        oddity = f"its optical centre ({cx:.0f}, {cy:.0f}) is far from the middle"
    elif max(fx / fy, fy / fx) > _USUAL_STRETCH:
        oddity = f"its focal lengths, {fx:.0f} and {fy:.0f} px, differ much"
    else:
        return None
    return f"the calibration may not be for {width_px}x{height_px} images: {oddity}"


def _bend(reach: float, model: str, distortion: Sequence[float]) -> float:
    """How far distortion moves the rays that lie `reach` off the axis, as a share of that."""
    rays = reach * np.array([[(1.0, 0), (-1, 0), (0, 1), (0, -1)]])
    if model == "equidistant":  # which goes by a ray's angle, and not by its tangent
        powers = reach ** np.arange(2, 10, 2)
        return abs(sum(k * power for k, power in zip(distortion, powers.tolist(), strict=True)))
    points, still = np.dstack([rays, np.ones((1, 4))]), np.zeros(3)
    seen = cv2.projectPoints(points, still, still, np.eye(3), np.array(distortion))[0]
    return float(np.abs(seen.reshape(rays.shape) - rays).max()) / reach
