"""A LeRobot data set's joints in radians. The data set does not say which unit it has.

LeRobot's servo arms give degrees, or -100 to 100 across each joint's calibrated range, and both
count from the middle of that range. Their grippers give 0 to 100. Other arms mostly give radians.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from t2rd_core.errors import InputError
from t2rd_core.files import user_path
from t2rd_core.recordings.lerobot import INFO_PATH, Dataset

_RAD_PER_UNIT = {"radians": 1.0, "degrees": math.pi / 180}
_SO_ARMS = "(bi_)?(so[-_]|so10|lekiwi)"
_SERVO_ARMS = f"{_SO_ARMS}|koch|omx"
_GRIPPER, _SO_GRIPPER_RAD = "gripper", (-0.1745, 1.7453)  # its limits in the SO-101's URDF
_TURN_COUNTS = 4095  # of those servos, as LeRobot reckons
_NORMALISED_END = 100.0
_MOST_RAD, _MOST_DEG = math.tau + 0.01, 361.0
_WHOLE = 0.005  # of a count; float32 errs by a thirtieth of this
_LEAST_READINGS, _MOST_READINGS, _LEAST_RANGE_COUNTS = 12, 100, 700


class _Motor(BaseModel):
    drive_mode: int
    range_min: int
    range_max: int


class Joints:
    """Reads the joints `names` from the data set's states. `unit` is as --joint-unit takes it."""

    def __init__(
        self,
        dataset: Dataset,
        names: Sequence[str],
        unit: str | None,
        warn: Callable[[str], object],
    ) -> None:
        self._names, self._held = list(names), dataset.state_names
        self._kind = dataset.info.robot_type or ""
        states = dataset.states()[:, [self._held.index(name) for name in names]]
        readings = [np.unique(column[np.isfinite(column)]) for column in states.T]
        if unit := unit or _evident_unit(readings):
            is_file = unit not in _RAD_PER_UNIT
            scales = self._calibrated(unit, readings, warn) if is_file else _RAD_PER_UNIT[unit]
        else:
            scales = self._from_encoder_steps(readings, dataset)
            warn(
                "the joints are normalised to ±100; their ranges were found from the servos' steps"
            )
        self._rad_per_unit, self._is_si = scales, unit == "radians"

    def read(self, state: Sequence[float | None]) -> dict[str, float]:
        """The positions whose unit is known, by name."""
        given = dict(zip(self._held, np.array(state, float).tolist(), strict=True))
        joints_rad = self._rad_per_unit * np.array([given[name] for name in self._names])
        known = given if self._is_si else dict(zip(self._names, joints_rad.tolist(), strict=True))
        if not self._is_si and _GRIPPER in given and re.match(_SO_ARMS, self._kind):
            ends = (0, _NORMALISED_END)
            known[_GRIPPER] = float(np.interp(given[_GRIPPER], ends, _SO_GRIPPER_RAD))
        return {name: value for name, value in known.items() if math.isfinite(value)}

    def _calibrated(
        self, file: str, readings: list[np.ndarray], warn: Callable[[str], object]
    ) -> np.ndarray:
        motors = _read_calibration(file, self._names)
        if _largest(readings) > _NORMALISED_END:
            raise InputError(f"the joints pass ±100, so {file} does not apply; drop --joint-unit")
        ranges = np.array([motor.range_max - motor.range_min for motor in motors])
        if not all(map(_fits_range, readings, ranges)):
            warn(
                f"the joints do not step as {file} has it; is it this arm's, and not the leader's?"
            )
        return _rad_per_percent(ranges) * [-1 if motor.drive_mode else 1 for motor in motors]

    def _from_encoder_steps(self, readings: list[np.ndarray], dataset: Dataset) -> np.ndarray:
        ranges = [_range_counts(values) for values in readings]
        # Values that were rounded step alike in every joint.
        if re.match(_SERVO_ARMS, self._kind) and all(ranges) and len(set(ranges)) > 1:
            return _rad_per_percent(np.array(ranges))
        raise InputError(
            f"the joints in {dataset.root} stay within ±100, so they may be normalised, and such "
            "values cannot be turned into radians without the arm's calibration; give --joint-unit "
            "its file, from ~/.cache/huggingface/lerobot/calibration/robots, or give --joint-unit "
            "degrees if it was recorded with use_degrees"
        )


def find_missing(dataset: Dataset, names: Sequence[str]) -> str | None:
    """Why these joints cannot be read from the data set."""
    held = dataset.state_names
    if not dataset.tables or not held:
        return f"{dataset.root} holds no joints with names"
    if set(names) <= set(held):
        return None
    if all(name.startswith("main_") for name in held):
        return "the joints count from the zeros of LeRobot's old calibration; record them again"
    return (
        f"the data set's joints are {', '.join(held)}, and the arm's are {', '.join(names)}; use a "
        f"policy that was trained with this arm, or correct the names in {INFO_PATH}"
    )


def _evident_unit(readings: list[np.ndarray]) -> str | None:
    largest = _largest(readings)
    if largest > _MOST_DEG:
        raise InputError(f"a joint reaches {largest:.0f}, which is neither radians nor degrees")
    # The middle of a range may lie between two counts.
    if largest > _NORMALISED_END or all(_are_whole(x * _TURN_COUNTS / 180) for x in readings):
        return "degrees" if largest else "radians"
    return "radians" if largest < _MOST_RAD else None


def _range_counts(values: np.ndarray) -> int:
    """The calibrated range, or 0 if the values do not tell: each is a whole count within it."""
    if len(values) < _LEAST_READINGS:
        return 0
    some = values[:: 1 + len(values) // _MOST_READINGS]
    fitting = (n for n in range(1, _TURN_COUNTS + 1) if _fits_range(some, n))
    counts = next((n for n in fitting if _fits_range(values, n)), 0)
    return counts if counts >= _LEAST_RANGE_COUNTS else 0


def _fits_range(values: np.ndarray, range_counts: int) -> bool:
    return _are_whole((values / _NORMALISED_END + 1) / 2 * range_counts)


def _are_whole(counts: np.ndarray) -> bool:
    return bool((np.abs(counts - counts.round()) < _WHOLE).all())


def _largest(readings: list[np.ndarray]) -> float:
    return max(np.abs(values).max(initial=0.0) for values in readings)


def _rad_per_percent(range_counts: np.ndarray) -> np.ndarray:
    return range_counts / _TURN_COUNTS * math.pi / _NORMALISED_END


def _read_calibration(file: str, names: Sequence[str]) -> list[_Motor]:
    if not (path := user_path(file)).is_file():
        raise InputError(f"--joint-unit takes radians, degrees or a file, and there is no {path}")
    try:
        motors = TypeAdapter(dict[str, _Motor]).validate_json(path.read_bytes())
        return [motors[name] for name in names]
    except (ValidationError, KeyError):
        raise InputError(f"{path} is no LeRobot calibration of {', '.join(names)}") from None
