"""The ways in which a real cell differs from the simulated one, beyond its textures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import cos, pi, radians, sin
from typing import NamedTuple

import numpy as np

from t2rd_core.settings.randomisation import Variation
from t2rd_core.settings.scene import Scene
from t2rd_sim.cell.bench_errors import BenchErrors
from t2rd_sim.randomisation import props
from t2rd_sim.randomisation.appearance import Appearance, CameraError, Sensor, random_direction
from t2rd_sim.randomisation.textures import RED, dull_texture
from t2rd_sim.shapes.clutter import triple

# An arm with neither delay nor lag would otherwise be a corner that training never visits.
_PROMPT_SHARE = 0.2
_COVERED_SHARE, _BLOCKED_SHARE = 0.2, 0.25
_FLAT_M, _BOWL_SHARE = 0.005, 0.25  # a goal as flat as a disc is easily taken for a bowl
_MATERIALS = 8
_CLUTTER_MARGIN_M = 0.14  # around the workspace


@dataclass(frozen=True)
class Response:
    """How the arm answers a command."""

    delay_s: float = 0.0  # from the image to the command that it causes
    speed_gain: float = 1.0
    lag_s: float = 0.0  # a first-order time constant, on top of the servos' own


class GoalShape(NamedTuple):
    """What look-alikes and covers need to know. The defaults are the usual disc."""

    rgb: Sequence[float] = RED
    width_m: float = 0.07
    top_m: float = 0.002


class Randomiser:
    """Draws errors up to the variation's bounds or, with `at_bounds`, of exactly that size."""

    def __init__(
        self,
        variation: Variation,
        scene: Scene,
        at_bounds: bool = False,
        goal: GoalShape | None = None,
    ) -> None:
        self._goal = goal or GoalShape()
        self._bounds = variation
        self._at_bounds, self._has_wrist_camera = at_bounds, len(scene.cameras) > 1
        workspace_m = np.array([scene.workspace_min_xy_m, scene.workspace_max_xy_m])
        self._clutter_xy_m = workspace_m + [[-_CLUTTER_MARGIN_M], [_CLUTTER_MARGIN_M]]

    def _size(self, bound: float, rng: np.random.Generator) -> float:
        return bound * (1.0 if self._at_bounds else rng.random())

    def _vector(self, bound: float, rng: np.random.Generator, dimensions: int = 3) -> np.ndarray:
        return self._size(bound, rng) * random_direction(rng, dimensions)

    def _signed(self, bound: float, rng: np.random.Generator) -> float:
        return self._size(bound, rng) * (1 if rng.random() < 0.5 else -1)

    def _count(self, bound: int, rng: np.random.Generator) -> int:
        return bound if self._at_bounds else int(rng.integers(bound + 1))

    def response(self, rng: np.random.Generator) -> Response:
        is_late = self._at_bounds or rng.random() >= _PROMPT_SHARE
        return Response(
            delay_s=is_late * self._size(self._bounds.delay_s, rng),
            speed_gain=1 + self._signed(self._bounds.speed_error, rng),
            lag_s=is_late * self._size(self._bounds.lag_s, rng),
        )

    def bench(self, rng: np.random.Generator, joints: int) -> BenchErrors:
        """A factor of zero draws no number, so that it leaves a seed's episode as it is."""
        bounds = self._bounds
        sizes = (bounds.table_error_m, bounds.tool_error_m, bounds.object_size_error)
        table_m, tool_m, size_error, finger_gap_m = (
            size and self._signed(size, rng) for size in (*sizes, bounds.finger_error_m)
        )
        most_rad = radians(bounds.joint_error_deg)
        zeros_rad = tuple(self._signed(most_rad, rng) for _ in range(joints if most_rad else 0))
        sag_m = bounds.sag_m and self._size(bounds.sag_m, rng)
        return BenchErrors(table_m, tool_m, 1 + size_error, finger_gap_m, zeros_rad, sag_m)

    def camera(self, of_look: CameraError, rng: np.random.Generator) -> CameraError:
        """A shift takes the place of the look's own, so that its bound is the whole error."""
        bounds = self._bounds
        error = self._camera_error(bounds.camera_shift_m, bounds.camera_tilt_deg, rng)
        if not bounds.camera_shift_m:
            error = replace(error, shift_m=of_look.shift_m)
        if self._has_wrist_camera:
            of_wrist = self._camera_error(bounds.wrist_shift_m, bounds.wrist_tilt_deg, rng)
            error = replace(error, of_wrist=of_wrist)
        return error

    def _camera_error(
        self, most_shift_m: float, most_tilt_deg: float, rng: np.random.Generator
    ) -> CameraError:
        bounds = self._bounds
        shift_m = triple(self._vector(most_shift_m, rng))
        pitch, yaw = self._vector(radians(most_tilt_deg), rng, dimensions=2)
        roll = self._signed(radians(bounds.camera_roll_deg), rng)
        fov_deg = self._signed(bounds.fov_error_deg, rng)
        if bounds.fov_wider_deg and (self._at_bounds or rng.random() < 0.5):
            fov_deg += self._size(bounds.fov_wider_deg, rng)
        return CameraError(shift_m, (pitch, yaw, roll), fov_deg)

    def style(self, appearance: Appearance, rng: np.random.Generator) -> Appearance:
        """Varies all that leaves the task's objects where they are in the image."""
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
        count = self._count(bounds.clutter, rng)
        appearance = replace(
            appearance,
            light=light,
            sensor=sensor,
            arm_gain_rgb=triple(arm_gain),
            goal_shift_rgb=triple(self._vector(bounds.goal_shade, rng)),
            peg_shift_rgb=triple(self._vector(bounds.goal_shade, rng)),
            clutter=props.clutter(count, self._clutter_xy_m, rng),
        )
        return self._with_props(self._with_finish(appearance, rng), rng)

    def hiding(self, appearance: Appearance, part: str, rng: np.random.Generator) -> Appearance:
        """With that part left out. A goal may instead lie under a block."""
        if part == "goal" and rng.random() < _BLOCKED_SHARE:
            cover = props.on_goal(1.0, self._goal.width_m, self._goal.top_m, rng)
            return replace(appearance, on_goal=(cover,))
        return replace(appearance, hidden=(part,), on_goal=())

    # Below, a factor of zero draws no number, so that a seed's episodes under the other factors
    # stay the ones that stored scores were measured on.

    def _with_finish(self, appearance: Appearance, rng: np.random.Generator) -> Appearance:
        bounds, light, sensor = self._bounds, appearance.light, appearance.sensor
        if bounds.tone_curve:
            gamma, contrast, saturation = (2 ** self._signed(bounds.tone_curve, rng) for _ in "gcs")
            sensor = replace(sensor, gamma=gamma, contrast=contrast, saturation=saturation)
            sensor = replace(sensor, auto_exposure=rng.uniform(0.4, 1.0))
        if bounds.soft_shadow:
            light = replace(light, soft_shadow=self._size(bounds.soft_shadow, rng))
            depth = self._size(bounds.soft_shadow, rng)
            gains = 1 + depth * (1 / 3 - rng.random(rng.integers(2, 7) ** 2))
            sensor = replace(sensor, shading=tuple(gains.tolist()))
        if bounds.highlights:
            light = replace(light, gloss=self._size(bounds.highlights, rng))
            x, y, radius = rng.uniform((-1, -1, 0.05), (1, 1, 0.6))
            strength = self._size(bounds.highlights, rng) * self._size(1.0, rng)
            sensor = replace(sensor, glare=(x, y, radius, strength))
        if bounds.hand_tilt_deg or bounds.hand_turn_deg:
            about_x, about_y = self._vector(radians(bounds.hand_tilt_deg), rng, dimensions=2)
            about_z = bounds.hand_turn_deg and self._signed(radians(bounds.hand_turn_deg), rng)
            appearance = replace(appearance, hand_tilt_rad=(about_x, about_y, about_z))
        if bounds.arm_finish:
            size = self._size(bounds.arm_finish, rng)
            shifts = rng.uniform(-1, 1, (_MATERIALS, 1)) + rng.normal(0, 0.3, (_MATERIALS, 3))
            appearance = replace(appearance, arm_shifts_rgb=tuple(map(triple, size * shifts)))
        if bounds.dull_share and rng.random() < bounds.dull_share:
            appearance = replace(appearance, table=dull_texture(rng))
        return replace(appearance, light=light, sensor=sensor)

    def _with_props(self, appearance: Appearance, rng: np.random.Generator) -> Appearance:
        bounds, goal, area_m = self._bounds, self._goal, self._clutter_xy_m
        if bounds.attachments:
            count = self._count(bounds.attachments, rng)
            appearance = replace(
                appearance,
                on_hand=tuple(part for _ in range(count) for part in props.on_hand(rng)),
                on_base=tuple(props.on_base(rng) for _ in range(count // 2)),
            )
        if bounds.look_alikes:
            clutter = list(appearance.clutter)
            for _ in range(self._count(bounds.look_alikes, rng)):
                clutter += [props.like_goal(goal.rgb, area_m, rng), *props.like_arm(area_m, rng)]
            has_bowl = goal.top_m < _FLAT_M and rng.random() < _BOWL_SHARE
            bowl = props.bowl(goal.rgb, area_m, rng) if has_bowl else ()
            appearance = replace(appearance, clutter=tuple(clutter), bowl=bowl)
        if bounds.goal_cover and (self._at_bounds or rng.random() < _COVERED_SHARE):
            share = self._size(bounds.goal_cover, rng)
            cover = props.on_goal(share, goal.width_m, goal.top_m, rng)
            appearance = replace(appearance, on_goal=(cover,))
        return appearance
