"""The demo's simulated cell with its controller, and all that a visitor can do to them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import Any, Literal, cast

import numpy as np

from t2rd_core.calibration.result import Calibration
from t2rd_core.cameras.annotation import annotate
from t2rd_core.cameras.perception import Decision, robot_of
from t2rd_core.control.controller import Controller
from t2rd_core.geometry.pose import about_z
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.outcome import Outcome, Refusal
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE
from t2rd_sim.as_node import NodeBench
from t2rd_sim.driven_arm import CYCLE_S
from t2rd_sim.env import CellEnv
from t2rd_sim.factory import rebuild_env
from t2rd_sim.randomisation.appearance import CameraError
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.shapes.clutter import triple
from t2rd_sim.tasks.pick_any import PickAny

Place = tuple[float, float]  # in the fixed camera's image, whose edges are at -1 and 1
Motion = Literal["run", "calibration"]

_LAYOUTS = 6  # that are tried for a scene of pick-any
_OVER_OBJECTS_M = 0.015
_GLANCE_S, _SETTLING_S = 0.12, 0.6  # for the policy to see a change, and for things to come to rest


class _WatchedController(Controller):
    decision: Decision | None = None  # the newest, with the outline of any object in the hand

    def act_on(self, *args: Any, **keywords: Any) -> Decision | None:
        decision = super().act_on(*args, **keywords)
        if decision and self.decision and self.holds:
            self.decision = replace(decision, outline=self.decision.outline)
        elif decision:
            self.decision = decision
        return decision


class _Bench(NodeBench):
    sees_while_idle = True
    controller: _WatchedController


class Stage:
    """Time passes only in `advance`. It holds GL contexts, so use it from the thread that made it.

    `sources` are keywords of `rebuild_env`.
    """

    def __init__(self, policy: Policy, look: str, seed: int, **sources: Any) -> None:
        self.policy, self.robot, self.look, self.camera_deg = policy, robot_of(policy), look, 0.0
        self.env = cast(CellEnv, rebuild_env(policy.info, look="plain", **sources).unwrapped)
        self._camera = Camera(self.env.cell)  # the policy's would be resized for every image
        self._side_px = max(policy.image_size_px, self.env.cell.task.least_image_px)
        self._seeds = count(seed * _LAYOUTS)
        self.calibrated_deg = 0.0  # where the controller takes the camera to be
        self._calibration: Calibration | None = None
        self._look_seed = seed
        self.motion: Motion | None = None
        self.outcome: Outcome | None = None  # of the last motion, until the visitor goes on
        self.points: dict[str, Place] = {}
        self._still_s = 0.0
        self.new_scene()

    @property
    def controller(self) -> _WatchedController:
        return self._bench.controller

    @property
    def now_s(self) -> float:
        return self._bench.now_s

    @property
    def is_still(self) -> bool:
        """Nothing would change if more time passed."""
        return self.motion is None and self.now_s >= self._still_s

    def advance(self, duration_s: float) -> Motion | None:
        """Gives the motion that has just ended, if any."""
        for _ in range(round(duration_s / CYCLE_S)):
            self._bench.cycle()
        if self.controller.holds:
            self.points.pop("object", None)
        if self.motion is None or self.controller.is_busy:
            return None
        ended, self.motion, self.points = self.motion, None, {}
        if self.controller.calibration is not self._calibration:
            self._calibration, self.calibrated_deg = self.controller.calibration, self.camera_deg
        outcome = self.controller.outcome or Outcome("calibrated", str(self._calibration))
        if outcome.name == "calibrated":
            self._lay_out()  # a lowered hand would hide objects
        self.outcome = outcome
        self._stir(_SETTLING_S)
        return ended

    def point_at(self, place: Place) -> None:
        """First at the object, and then at its goal, which starts the run."""
        if self.motion or not self.policy.is_pointed:
            return
        name = "goal" if self.controller.holds or self.points else "object"
        self.points[name], self.outcome = place, None
        if name == "goal":
            self.run()

    def run(self) -> None:
        pixels: Any = {f"{name}_px": self._pixel_of(place) for name, place in self.points.items()}
        self._start("run", partial(self.controller.enable, **pixels))

    def calibrate(self) -> None:
        """From the scene's start, since it needs the goal uncovered and the hand as it began."""
        if self.motion is None:
            self._lay_out(is_lowered=True)
            self._start("calibration", self.controller.calibrate)

    def stop(self) -> None:
        if self.motion:
            self.controller.disable("you pressed Stop")
        self.points = {}

    def new_scene(self) -> None:
        """The scenery, the camera and its calibration stay."""
        self._scene_seed = next(self._seeds)
        if isinstance(task := self.env.cell.task, PickAny):
            task.GOALS = ("bowl",)  # or there might be none
            seeds = [self._scene_seed, *islice(self._seeds, _LAYOUTS - 1)]
            self._scene_seed = max(seeds, key=partial(self._objects_in_reach, task))
        self._lay_out()

    def change_look(self, look: str) -> None:
        """A look that is chosen again gets a new draw."""
        self.look, self._look_seed = look, self._look_seed + 1
        self.env.redraw(look, self._look_seed)
        self._stir(_GLANCE_S)

    def move_camera(self, bearing_deg: float) -> None:
        """Around the workspace's middle, from its trained place. The controller is not told."""
        if self.robot.camera.on_wrist:
            return
        mount, turn_rad = self.env.cell.mounts[IMAGE], math.radians(bearing_deg)
        from_middle_m = mount.position_m - self.robot.middle_m
        shift_m = about_z(turn_rad) @ from_middle_m - from_middle_m
        error = CameraError(triple(shift_m), triple(turn_rad * mount.rotation[2]))
        self.env.appearance = replace(self.env.appearance, camera=error)
        self.camera_deg, self.points = bearing_deg, {}
        self.outcome = None
        self._stir(_GLANCE_S)

    def view(self, side_px: int) -> np.ndarray:
        """The fixed camera's image, in more pixels than the controller gets."""
        self._camera.show(self.env.appearance)
        return self._camera.render(side_px, side_px)

    def reach(self) -> np.ndarray:
        """[4, 2]: the workspace's corners on the table, as places in the last `view`."""
        (x0, y0, _), (x1, y1, _) = self.robot.workspace_min_m, self.robot.workspace_max_m
        return self._camera.pinhole().project([(x0, y0, 0), (x0, y1, 0), (x1, y1, 0), (x1, y0, 0)])

    def panels(self) -> dict[str, np.ndarray]:
        """Those of the node's debug image: the policy's inputs by name, and any `outline`."""
        controller = self.controller
        if (decision := controller.decision) is None:
            return {}
        names = [IMAGE, *decision.other_images, *["outline"] * self.policy.is_pointed]
        tool_m = controller.tool_position_m
        row = annotate(decision, controller.robot, controller.mode.value, tool_m)
        return dict(zip(names, np.hsplit(row, len(names)), strict=True))

    def close(self) -> None:
        self._camera.close()
        self.env.close()

    def _lay_out(self, is_lowered: bool = False) -> None:
        make = partial(_WatchedController, calibration=self._calibration)
        self._bench = _Bench(self.policy, self.env, self._scene_seed, make_controller=make)
        if is_lowered and isinstance(task := self.env.cell.task, PickAny):
            self._lower_hand(task)
        for camera in self.robot.cameras:  # as a driver would tell it, in CameraInfo
            lens = Lens.ideal(self._side_px, self._side_px, camera.fov_deg)
            self.controller.perception.views[camera.name].lens = lens
        self.motion, self._still_s = None, 0.0
        self.env.redraw(self.look, self._look_seed)
        self.move_camera(self.camera_deg)
        self.advance(_GLANCE_S)

    def _lower_hand(self, task: PickAny) -> None:
        """A calibration stays above its start, and pick-any's is too high to measure the table."""
        tallest_m = max(task.items[index].size_m[2] for index in task.on_table)
        x, y, z = self.robot.start_position_m  # the middle of all starts, where joints have room
        clear_m = self.robot.workspace_min_m[2] + tallest_m + _OVER_OBJECTS_M
        self.env.cell.place_tool(np.array([x, y, min(z, clear_m)]))
        self._bench.arm.reset()

    def _objects_in_reach(self, task: PickAny, seed: int) -> int:
        """The task lets neighbours lie outside the workspace, but a visitor may click any."""
        self.env.reset(seed=seed)
        places_m = np.array([task.middle_m(self.env.cell, n) for n in range(len(task.on_table))])
        within_m = places_m.clip(self.robot.workspace_min_m, self.robot.workspace_max_m)
        return int((places_m == within_m)[:, :2].all(axis=1).sum())

    def _start(self, motion: Motion, begin: Callable[..., None]) -> None:
        if self.motion:
            return
        try:
            begin(self.now_s, wait=True)
            self.motion, self.outcome = motion, None
        except Refusal as refusal:
            self.outcome, self.points = refusal.outcome, {}

    def _pixel_of(self, place: Place) -> np.ndarray:
        return (((np.array(place) + 1) * self._side_px - 1) / 2).clip(0, self._side_px - 1)

    def _stir(self, duration_s: float) -> None:
        self._still_s = max(self._still_s, self.now_s + duration_s)
