"""Joins the picker to the cameras, the joints and the policy file, for one run after another."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from t2rd_core.arms.settings import ArmSettings
from t2rd_core.cameras.keypoint_memory import hand_misses
from t2rd_core.cameras.perception import Decision, Perception
from t2rd_core.control.camera_check import CAUSE
from t2rd_core.control.gripper import Gripper
from t2rd_core.control.judge import Verdict
from t2rd_core.control.supervisor import Mode, Supervisor
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose, about_z
from t2rd_core.motion.arm_motion import ArmMotion, ToolPlace
from t2rd_core.picking.finding import Request
from t2rd_core.picking.moves import Ending, Frame
from t2rd_core.picking.picker import Picker
from t2rd_core.picking.places import Load
from t2rd_core.picking.pointing import Pointing
from t2rd_core.picking.viewpoint import Viewpoint
from t2rd_core.picking.window import WINDOW_PX, Outline, view_of, window_on
from t2rd_core.runtime.robot import TOOL_KEYPOINTS, RobotSpec
from t2rd_core.runtime.spec import IMAGE, IN_VIEW, WAYPOINT, WINDOW, WINDOW_VIEW, WRIST_IMAGE

_GAIN_PER_S = 3.0  # a higher one overshoots on an arm that trails its commands by 0.2 s
_STILL_M, _STILL_RAD, _STILL_FRAMES = 0.002, 0.02, 3  # an image may be that many frames old
_LETS_GO_WITHIN_M = 0.015  # of its waypoint, from which a contact may have lifted the tool
_HIGH_UP_M = 0.01  # below the start pose, from where objects seldom hide the hand
_WELL_IN_VIEW, _TURNS = 0.85, 9
_NEAR_OBJECTS_M = 0.04
_FIXED_CAMERAS_NOISE_M = 0.01  # a smaller miss of the tool is the detector's, and not the camera's
_USUAL_HEIGHT_M, _ASTRAY_M = 0.02, 0.06


class Moment(NamedTuple):
    """The arm and the run, as a pair of images is acted on."""

    now: ToolPlace
    then: ToolPlace  # when the wrist camera took its image
    contacts: int
    speed_scale: float  # it is 0 unless the policy moves the arm
    is_running: bool  # it may be backing off

    @property
    def is_following(self) -> bool:
        return self.speed_scale > 0


class PointedRuns:
    """Only the thread that passes images may call `inputs` and `take`."""

    def __init__(self) -> None:
        self.load: Load | None = None  # what the hand has picked

    def use(self, perception: Perception, arm: ArmSettings, gripper: Gripper) -> None:
        """Call it first, and again for another policy or calibration. The load stays."""
        self._perception, self._arm, self._gripper = perception, arm, gripper
        self._places: deque[ToolPlace] = deque(maxlen=_STILL_FRAMES)
        # The turns that make each camera show the tool where the joints have it.
        self._turns_rad = {name: deque[np.ndarray](maxlen=_TURNS) for name in perception.views}
        self._fixed_turn_rad = np.zeros(3)
        self._window: tuple[Pinhole, np.ndarray] | None = None
        self._asked, self._begun = Pointing(), Pointing()
        self._picker: Picker | None = None
        self._viewpoint = Viewpoint(perception.robot)
        self._ending: Verdict | None = None
        self._obstacle_m = 0.0  # as far below the tool as the nearest obstacle is from the hand
        self.outline: Outline | None = None  # the newest

    @property
    def ending(self) -> Verdict | None:
        """Of the run that was last asked for."""
        return self._ending if self._begun is self._asked else None

    @property
    def touches_below_m(self) -> float:
        """The tool slows as it nears this height."""
        return max(self._objects_m, self._obstacle_m)

    @property
    def _objects_m(self) -> float:
        return self._picker.touches_below_m if self._picker else 0.0

    @property
    def seen_m(self) -> dict[str, np.ndarray]:
        """Where the object and the goal were last seen, with z from the table top."""
        if (picker := self._picker) is None:
            return {}
        places_m = {"object": picker.object_m, "goal": picker.goal and picker.goal.place_m}
        return {name: place_m for name, place_m in places_m.items() if place_m is not None}

    def ask(self, pointing: Pointing) -> None:
        """For the run that is about to begin."""
        self._asked = pointing

    def moment(self, supervisor: Supervisor, image_s: float) -> Moment | None:
        """None until the arm has told where it is. The caller holds the lock."""
        if not (isinstance(motion := supervisor.motion, ArmMotion) and (now := motion.place_at())):
            return None
        speed_scale = supervisor.speed_scale * supervisor.is_following
        then, is_running = motion.place_at(image_s) or now, supervisor.mode is Mode.RUNNING
        return Moment(now, then, supervisor.contacts, speed_scale, is_running)

    def inputs(self, rgbs: Mapping[str, np.ndarray], moment: Moment) -> dict[str, np.ndarray]:
        """Those of the policy that the picker's last order sets."""
        self._window = None
        if not (moment.is_following and self._picker and self._is_under_way):
            return {}
        tip_m, yaw_rad, opens, aim = self._picker.order
        is_too_far = math.dist(tip_m, moment.now.position_m) > _LETS_GO_WITHIN_M
        is_kept = opens is None or (opens and is_too_far and self._gripper.holds)
        gripper = 0.0 if is_kept else 2.0 * bool(opens) - 1
        inputs = {WAYPOINT: np.array([*tip_m, yaw_rad, gripper, _GAIN_PER_S / moment.speed_scale])}
        if aim is None:
            return inputs
        camera = self._camera(aim.camera, moment.then)
        window = window_on(aim.point_m, camera.position_m, aim.width_m)
        turn = camera.rotation.T @ window.pose.rotation
        view = self._perception.views[aim.camera]
        image = view.window(rgbs[aim.camera], turn, window.fov_deg, WINDOW_PX)
        self._window = window, image
        return inputs | {WINDOW: image, WINDOW_VIEW: view_of(window)}

    def take(self, decision: Decision, rgbs: Mapping[str, np.ndarray], moment: Moment) -> Decision:
        """Step the picker. The decision comes back with the confidence that a run goes by."""
        self._places.append(moment.now)
        checked, outline = self._with_tool(decision, moment), None
        if self._window and decision.outline_maps is not None and decision.presence is not None:
            outline = Outline(*self._window, decision.outline_maps, float(decision.presence[0]))
            self.outline = outline
        if moment.is_following:
            self._step(decision, outline, moment, rgbs[IMAGE])
        return replace(checked, outline=self.outline)

    @property
    def _is_under_way(self) -> bool:
        return self._begun is self._asked and self._ending is None

    def _step(
        self, decision: Decision, outline: Outline | None, moment: Moment, rgb: np.ndarray
    ) -> None:
        try:
            if (asked := self._asked) is not self._begun:
                self._picker, self._ending, self._begun, self.outline = None, None, asked, None
                self._fixed_turn_rad = self._usual_turn_rad(IMAGE)
                self._viewpoint = Viewpoint(self._perception.robot)
                request, frame = self._request(asked, rgb), self._frame(decision, outline, moment)
                self._picker = Picker(self._robot(), request, frame, self.load)
            elif self._picker and self._ending is None:
                self._picker.step(self._frame(decision, outline, moment))
        except Ending as ending:
            self._ending = Verdict(ending.name, ending.reason, {})
        if picker := self._picker:
            self.load = picker.load
        gap_m = picker.gap_m if picker else math.inf
        self._obstacle_m = max(moment.now.position_m[2] - gap_m, 0.0)

    def _frame(self, decision: Decision, outline: Outline | None, moment: Moment) -> Frame:
        (tool_m, yaw_rad, _), gripper = moment.now, self._gripper
        is_still = all(
            math.dist(place_m, tool_m) < _STILL_M and abs(own_rad - yaw_rad) < _STILL_RAD
            for place_m, own_rad, _ in (*self._places, moment.then)
        )
        if is_still and tool_m[2] > self._perception.robot.start_position_m[2] - _HIGH_UP_M:
            self._check_viewpoint(decision, moment.then)
        of_fingers = (gripper.opening, gripper.holds, gripper.is_empty)
        of_run = (moment.contacts, self._viewpoint.is_known)
        return Frame(tool_m, yaw_rad, is_still, outline, *of_fingers, *of_run)

    def _check_viewpoint(self, decision: Decision, tool: ToolPlace) -> None:
        keypoints, shown = decision.keypoints, decision.keypoint_confidence
        assert not (keypoints is None or shown is None)
        self._viewpoint.note(tool.position_m, tool.yaw_rad, keypoints, shown)
        if turn_rad := self._viewpoint.wrong_by_rad:
            reason = f"the fixed camera is turned {math.degrees(turn_rad):.0f} degrees"
            raise Ending(CAUSE, f"{reason} from its expected pose; call ~/calibrate")

    def _robot(self) -> RobotSpec:
        """With the workspace that the arm's settings leave."""
        robot = self._perception.robot
        low_m, high_m = (tuple(m - self._arm.table_origin_m) for m in self._arm.workspace_m(robot))
        start_m = tuple(robot.start_position_m)
        return replace(
            robot,
            workspace_min_m=low_m,
            workspace_max_m=high_m,
            start_min_m=start_m,
            start_max_m=start_m,
        )

    def _request(self, asked: Pointing, rgb: np.ndarray) -> Request:
        def point_m(name: str, height_m: float) -> np.ndarray | None:
            if given_m := getattr(asked, f"{name}_m"):
                return np.asarray(given_m - self._arm.table_origin_m)
            if not (pixel := getattr(asked, f"{name}_px")):
                return None
            if not (0 <= pixel[0] < rgb.shape[1] and 0 <= pixel[1] < rgb.shape[0]):
                size = f"{rgb.shape[1]}x{rgb.shape[0]}"
                raise Ending("refused", f"{name}_px {list(pixel)} is outside the {size} image")
            camera = Pinhole(self._camera(IMAGE, None), self._perception.camera.fov_deg)
            return np.append(
                camera.on_plane_m(self._perception.place_of(pixel), height_m), height_m
            )

        places_m = (point_m("object", _USUAL_HEIGHT_M), point_m("goal", 0.0))
        return Request(*places_m, bool(asked.goal_px), asked.grasp_height_m)

    def _camera(self, name: str, tool: ToolPlace | None) -> Pose:
        robot, pose = self._perception.robot, self._perception.views[name].camera.pinhole.pose
        turn_rad = self._fixed_turn_rad if name == IMAGE else self._usual_turn_rad(name)
        pose = pose.moved(np.append(np.zeros(3), turn_rad))
        if tool is None or name == IMAGE:
            return pose
        mount = Pose(pose.position_m - robot.start_position_m, pose.rotation)
        return Pose(tool.position_m, about_z(tool.yaw_rad)).carrying(mount)

    def _usual_turn_rad(self, name: str) -> np.ndarray:
        turn_rad = np.median(self._turns_rad[name] or [np.zeros(3)], axis=0)
        robot = self._perception.robot
        miss_m = math.hypot(*turn_rad) * math.dist(robot.camera.position_m, robot.start_position_m)
        return np.asarray(turn_rad * (name != IMAGE or miss_m > _FIXED_CAMERAS_NOISE_M))

    def _with_tool(self, decision: Decision, moment: Moment) -> Decision:
        """The cameras must show the tool for a run to start. Later, objects often hide it."""
        robot, tool_m = self._perception.robot, moment.then.position_m
        keypoints, of_wrist = decision.keypoints, decision.wrist_keypoints
        confidence, shown = decision.confidence, decision.keypoint_confidence
        assert not (keypoints is None or of_wrist is None or confidence is None or shown is None)
        hand_m = tool_m + np.outer((0, 1), (0, 0, math.hypot(*robot.tool_offset_m)))
        if np.abs(robot.camera.pinhole.project(hand_m)).max() > _WELL_IN_VIEW:
            return replace(decision, keypoints=None, confidence=np.ones(2))
        is_free = self._gripper.opening > 0.9 and tool_m[2] > self._objects_m
        is_stray = moment.is_running and _is_tip_astray(robot, keypoints, tool_m)
        if is_free and confidence[0] >= IN_VIEW:
            self._note_turn(WRIST_IMAGE, of_wrist[0], robot.start_position_m)
            if shown[0] >= IN_VIEW and not is_stray:
                self._note_turn(IMAGE, keypoints[0], tool_m)
        of_tool = confidence[0] if is_free else shown[:TOOL_KEYPOINTS].max()
        of_tool = max(of_tool, moment.is_running)
        # A keypoint that is hidden may be anywhere, and must not pass for a camera that has moved.
        is_among_objects = moment.is_running and (
            self._gripper.holds or tool_m[2] < self._objects_m + _NEAR_OBJECTS_M
        )
        kept = keypoints if shown[0] >= IN_VIEW and not (is_among_objects or is_stray) else None
        return replace(decision, keypoints=kept, confidence=np.array([of_tool, 1.0]))

    def _note_turn(self, name: str, place: np.ndarray, tool_m: np.ndarray) -> None:
        pinhole = self._perception.views[name].camera.pinhole
        seen, due = pinhole.rays(place), tool_m - pinhole.pose.position_m
        self._turns_rad[name].append(np.cross(seen, due) / (math.hypot(*seen) * math.hypot(*due)))


def _is_tip_astray(robot: RobotSpec, keypoints: np.ndarray, tool_m: np.ndarray) -> bool:
    """An object may pass for the fingers. A camera that has moved would shift the whole hand."""
    apart = math.dist(*hand_misses(robot, keypoints, tool_m))
    return bool(apart * robot.camera.pinhole.half_width_m(tool_m) > _ASTRAY_M)
