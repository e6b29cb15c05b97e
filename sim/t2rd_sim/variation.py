"""The ways in which a real cell differs from the simulated one, beyond its textures."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import cos, pi, radians, sin

import numpy as np

from t2rd_core.scene import Scene
from t2rd_core.variation import Variation
from t2rd_sim.appearance import Appearance, CameraError, Clutter, Sensor, random_direction, triple

# An arm with neither delay nor lag would otherwise be a corner that training never visits.
_PROMPT_SHARE = 0.2
_CLUTTER_SHAPES = ("box", "cylinder", "ellipsoid")
_CLUTTER_MARGIN_M = 0.14  # around the workspace


@dataclass(frozen=True)
class Response:
    """How the arm answers a command."""

    delay_s: float = 0.0  # from the picture to the command that it causes
    speed_gain: float = 1.0
    lag_s: float = 0.0  # a first-order time constant, on top of the servos' own


class Varier:
    """Draws errors up to the variation's bounds or, with `at_bounds`, of exactly that size."""

    def __init__(self, variation: Variation, scene: Scene, at_bounds: bool = False) -> None:
        self._bounds = variation
        self._at_bounds = at_bounds
        workspace_m = np.array([scene.workspace_min_xy_m, scene.workspace_max_xy_m])
        self._clutter_xy_m = workspace_m + [[-_CLUTTER_MARGIN_M], [_CLUTTER_MARGIN_M]]

    def _size(self, bound: float, rng: np.random.Generator) -> float:
        return bound * (1.0 if self._at_bounds else rng.random())

    def _vector(self, bound: float, rng: np.random.Generator, dimensions: int = 3) -> np.ndarray:
        return self._size(bound, rng) * random_direction(rng, dimensions)

    def _signed(self, bound: float, rng: np.random.Generator) -> float:
        return self._size(bound, rng) * (1 if rng.random() < 0.5 else -1)

    def response(self, rng: np.random.Generator) -> Response:
        is_late = self._at_bounds or rng.random() >= _PROMPT_SHARE
        return Response(
            delay_s=is_late * self._size(self._bounds.delay_s, rng),
            speed_gain=1 + self._signed(self._bounds.speed_error, rng),
            lag_s=is_late * self._size(self._bounds.lag_s, rng),
        )

    def camera(self, of_look: CameraError, rng: np.random.Generator) -> CameraError:
        """A shift takes the place of the look's own, so that its bound is the whole error."""
        bounds = self._bounds
        shift_m = triple(self._vector(bounds.camera_shift_m, rng))
        pitch, yaw = self._vector(radians(bounds.camera_tilt_deg), rng, dimensions=2)
        return CameraError(
            shift_m=shift_m if bounds.camera_shift_m else of_look.shift_m,
            turn_rad=(pitch, yaw, self._signed(radians(bounds.camera_roll_deg), rng)),
            fov_deg=self._signed(bounds.fov_error_deg, rng),
        )

    def style(self, appearance: Appearance, rng: np.random.Generator) -> Appearance:
        """Varies all that leaves the task's objects where they are in the picture."""
        bounds = self._bounds
        exposure = 2 ** self._signed(bounds.exposure_stops, rng)
        gain_rgb = exposure * (1 + self._vector(bounds.white_balance, rng))
        sensor = Sensor(
            triple(gain_rgb), self._size(bounds.blur_px, rng), self._size(bounds.noise_levels, rng)
        )
        light = replace(appearance.light, shadows=bool(rng.random() < bounds.shadow_share))
        if bounds.light_tilt_deg:
            tilt, around = self._size(radians(bounds.light_tilt_deg), rng), rng.uniform(0, 2 * pi)
            direction = (sin(tilt) * cos(around), sin(tilt) * sin(around), -cos(tilt))
            light = replace(light, direction=direction)
        arm_gain = 1 - self._size(bounds.arm_shade, rng) * rng.uniform(0.8, 1.0, 3)
        count = bounds.clutter if self._at_bounds else rng.integers(bounds.clutter + 1)
        return replace(
            appearance,
            light=light,
            sensor=sensor,
            arm_gain_rgb=triple(arm_gain),
            goal_shift_rgb=triple(self._vector(bounds.goal_shade, rng)),
            peg_shift_rgb=triple(self._vector(bounds.goal_shade, rng)),
            clutter=_random_clutter(int(count), self._clutter_xy_m, rng),
        )


def _random_clutter(
    count: int, area_xy_m: np.ndarray, rng: np.random.Generator
) -> tuple[Clutter, ...]:
    half_sizes_m = 0.008 + rng.random((count, 3)) * (0.042, 0.042, 0.027)
    places_m = rng.uniform(area_xy_m[0], area_xy_m[1], (count, 2))
    shapes = rng.integers(len(_CLUTTER_SHAPES), size=count)
    return tuple(
        Clutter(_CLUTTER_SHAPES[shape], (x, y, size[2]), triple(size), pi * turn, (r, g, b))
        for shape, (x, y), size, (turn, r, g, b) in zip(
            shapes, places_m.tolist(), half_sizes_m, rng.random((count, 4)).tolist(), strict=True
        )
    )
