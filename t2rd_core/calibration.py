"""Read the file that ROS's camera_calibration writes."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from t2rd_core.errors import InputError
from t2rd_core.files import read_yaml
from t2rd_core.runtime.lens import Lens


def read_calibration(path: Path) -> Lens:
    values = read_yaml(path)
    try:
        info = SimpleNamespace(
            width=int(values["image_width"]),
            height=int(values["image_height"]),
            k=np.array(values["camera_matrix"]["data"], float).reshape(9),
            d=np.array(values["distortion_coefficients"]["data"], float).ravel(),
            distortion_model=str(values.get("distortion_model", "plumb_bob")),
            roi=SimpleNamespace(width=0, height=0, x_offset=0, y_offset=0),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is no ROS calibration file ({error}): it needs image_width, image_height, "
            "camera_matrix and distortion_coefficients, as camera_calibration writes them"
        ) from None
    if (lens := Lens.from_camera_info(info, image_topic="")) is None:
        raise InputError(f"{path} has a camera_matrix of zeros; calibrate the camera")
    return lens
