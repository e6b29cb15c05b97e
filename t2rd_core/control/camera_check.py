"""Checks the fixed camera against the joints, follows a small bump, and names a mix-up."""

from __future__ import annotations

import math
from collections import deque
from functools import cached_property

import cv2
import numpy as np

from t2rd_core.calibration.detection import TOOL, Detector
from t2rd_core.cameras.perception import Decision, Perception
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.motion.arm_motion import ToolPlace
from t2rd_core.runtime.robot import TOOL_KEYPOINTS, RobotSpec
from t2rd_core.runtime.safety import Fault
from t2rd_core.runtime.spec import IMAGE, IN_VIEW, WRIST_IMAGE

CAUSE = "camera_moved"
_FRAMES, _LEAST_FRAMES = 7, 3
# How far the seen tool has shifted. Less than the first is the detector's own error.
_FOLLOWED_M, _MOST_FOLLOWED_M = 0.01, 0.06
# A camera that has gone round the table may show the tip where it belongs, but not the hand.
_MOST_HEADING_RAD, _MOST_ACROSS_M = math.radians(22), 0.055
_CLEAR_ENDS = 0.75  # with less confidence, an end of the hand may well be misplaced
_AROUND_WORKSPACE_M = 0.12  # further out, or with the tool not upright, no detector is sure
_SEEN_WELL_M, _WIDE_HAND_M = 0.08, 0.12
_EXPLAIN_EVERY_S = 1.0


class CameraCheck:
    """It works on the cameras that `perception` has when it is made."""

    def __init__(self, perception: Perception, is_trained_arm: bool) -> None:
        self._perception, self._robot = perception, perception.robot
        self._calibrated_turn = perception.aim.turn if perception.aim else None
        self._is_trained_arm = is_trained_arm
        self._heading_rad = _heading_of_hand_rad(self._robot) if is_trained_arm else None
        self._bumps_rad: deque[np.ndarray] = deque(maxlen=_FRAMES)
        self._hands_m: deque[np.ndarray] = deque(maxlen=_FRAMES)
        self._followed_rad, self._explained_s = np.zeros(3), -math.inf
        self.fault: Fault | None = None
        self.hint = ""  # why the tool is lost or misplaced

    @property
    def is_looking(self) -> bool:
        """It has begun to judge, and needs more frames."""
        return 0 < max(len(self._bumps_rad), len(self._hands_m)) < _LEAST_FRAMES

    @property
    def is_certain(self) -> bool:
        """Whether `fault` rests on enough frames to be kept beyond the next one."""
        return max(len(self._bumps_rad), len(self._hands_m)) == _FRAMES

    def can_judge(self, tool: ToolPlace) -> bool:
        robot, tool_m = self._robot, tool.position_m
        outside_m = tool_m - tool_m.clip(robot.workspace_min_m, robot.workspace_max_m)
        is_near = math.hypot(*outside_m) < _AROUND_WORKSPACE_M
        return tool.is_upright and is_near and robot.has_tool_in_view(tool_m)

    def note(self, decision: Decision, tool: ToolPlace | None, is_running: bool) -> None:
        """`tool` is where the joints put it when the image was taken, if that can be judged."""
        keypoints, confidence, self.fault = decision.keypoints, decision.confidence, None
        if keypoints is None or confidence is None or self._robot.camera.on_wrist:
            return
        if tool is None:
            self._bumps_rad.clear()
            self._hands_m.clear()
        elif confidence[0] >= IN_VIEW and np.isfinite(keypoints).all():
            # An end of the hand that is placed beyond the image is a guess.
            has_ends = len(keypoints) > TOOL_KEYPOINTS and np.abs(keypoints[1:3]).max() < 1
            shown = decision.keypoint_confidence
            is_clear = has_ends and (shown is None or shown[1:3].min() > _CLEAR_ENDS)
            if self._heading_rad is not None and not is_running and is_clear:
                self.fault = self._check_heading(keypoints, tool, self._heading_rad + tool.yaw_rad)
            else:
                self._hands_m.clear()
            self.fault = self._follow(*self._landmarks(keypoints, tool, has_ends)) or self.fault
        else:  # or odd frames from long ago would add up to a fault
            for frames in filter(None, (self._bumps_rad, self._hands_m)):
                frames.popleft()

    def explain(self, decision: Decision, tool_m: np.ndarray | None, time_s: float) -> None:
        """Tries the usual mistakes on a frame whose tool is lost or misplaced."""
        if decision.keypoints is None or abs(time_s - self._explained_s) < _EXPLAIN_EVERY_S:
            return
        self._explained_s, images = time_s, {IMAGE: decision.image}
        if self._detector.has_wrist:
            images[WRIST_IMAGE] = decision.other_images[WRIST_IMAGE]

        def shows(camera: str, image: np.ndarray) -> bool:
            keypoints, confidence = self._detector.look(camera, image, TOOL)
            if keypoints is None or confidence < IN_VIEW:
                return False
            if camera != IMAGE or tool_m is None:
                return True
            return self._robot.seen_tool_error_m(keypoints, tool_m) < _SEEN_WELL_M

        blind = [camera for camera, image in images.items() if not shows(camera, image)]
        turned = [camera for camera in blind if shows(camera, images[camera][::-1, ::-1])]
        names = {IMAGE: "fixed", WRIST_IMAGE: "wrist"}
        self.hint = ""
        if blind and len(images) > 1 and all(map(shows, reversed(images), images.values())):
            self.hint = "; the images of the fixed and the wrist camera look swapped"
        elif turned:
            self.hint = f"; the {names[turned[0]]} camera's image looks upside down"
        elif blind and len(images) > 1:
            self.hint = f"; check the {' and the '.join(map(names.__getitem__, blind))} camera"

    @cached_property
    def _detector(self) -> Detector:
        return Detector(self._perception.policy)

    def _check_heading(
        self, keypoints: np.ndarray, tool: ToolPlace, due_rad: float
    ) -> Fault | None:
        # A lean raises one end of the hand. On a level plane that would look like a turn.
        leaning = Pose(tool.position_m, cv2.Rodrigues(-tool.tilt_rad)[0])
        view = self._robot.camera.pinhole
        from_tool = Pinhole(leaning.inverse().carrying(view.pose), view.fov_deg)
        right_m, left_m = from_tool.on_plane_m(keypoints[1:3], 0.0)
        c, s = math.cos(due_rad), math.sin(due_rad)
        self._hands_m.append(np.abs(np.array([[c, s], [-s, c]]) @ (left_m - right_m)))
        along_m, across_m = np.median(self._hands_m, axis=0)
        heading_rad = math.atan2(across_m, along_m)
        is_turned = heading_rad > _MOST_HEADING_RAD and across_m > _MOST_ACROSS_M
        if not is_turned or len(self._hands_m) < _LEAST_FRAMES:
            return None
        return Fault(
            CAUSE,
            f"the hand is seen turned by {math.degrees(heading_rad):.0f} degrees against the "
            "joints, so the camera stands elsewhere; call ~/calibrate",
        )

    def _landmarks(
        self, keypoints: np.ndarray, tool: ToolPlace, has_ends: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tip and the hand's middle, as seen and by the joints. The tip may stand for both."""
        seen, due_m = keypoints[[0, 0]], np.array([tool.position_m, tool.position_m])
        # Following a false bump matters most when the joints place the tip, and not the image.
        if has_ends and self._is_trained_arm and self._perception.goes_by_joints:
            seen[1] = keypoints[1:3].mean(0)
            due_m[1] += self._robot.hand_keypoints_m(tool.yaw_rad)[1:].mean(0)
        return seen, due_m

    def _follow(self, seen: np.ndarray, due_m: np.ndarray) -> Fault | None:
        """A bump is taken for a turn of the camera, and the resampling turns back by as much.

        Either of the `_landmarks` may be misplaced for a while, so the smaller shift counts.
        """
        aim, pinhole = self._perception.aim, self._robot.camera.pinhole
        if aim is None or self._calibrated_turn is None:
            return None
        rays = pinhole.rays(seen) @ pinhole.pose.rotation @ aim.turn.T
        due_m = pinhole.optical_m(due_m) @ self._calibrated_turn.T
        distances_m = np.linalg.norm(due_m, axis=1)
        lengths_m = distances_m * np.linalg.norm(rays, axis=1)
        self._bumps_rad.append(np.cross(due_m, rays) / lengths_m[:, None])
        if len(self._bumps_rad) < _LEAST_FRAMES:
            return None
        bumps_rad, distance_m = np.median(self._bumps_rad, axis=0), distances_m[0]
        if (shift_m := distance_m * math.hypot(*bumps_rad[0])) > _MOST_FOLLOWED_M:
            return Fault(
                CAUSE,
                f"the policy sees the tool {1000 * shift_m:.0f} mm from where the joints and the "
                "calibration put it; call ~/calibrate",
            )
        bump_rad = min(bumps_rad, key=np.linalg.norm)
        if distance_m * math.dist(bump_rad, self._followed_rad) > _FOLLOWED_M:
            self._followed_rad = bump_rad
            turn = cv2.Rodrigues(bump_rad)[0] @ self._calibrated_turn
            self._perception.aim = aim._replace(turn=turn)
        return None


def _heading_of_hand_rad(robot: RobotSpec) -> float | None:
    """Of the line through its two keypoints, at a yaw of zero. The built-in Panda's is along y."""
    if robot.hand_ends_m is None:
        return math.pi / 2 if robot.flange_frame is None else None
    x, y, _ = np.diff(robot.hand_keypoints_m(), axis=0)[1]
    # A narrow hand may be round, and then its keypoints may be found anywhere around it.
    return math.atan2(y, x) if robot.max_yaw_rad or math.hypot(x, y) > _WIDE_HAND_M else None
