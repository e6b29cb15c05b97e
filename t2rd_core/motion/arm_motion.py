"""Turn desired tool velocities into limited commands, in the forms that controllers take."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from t2rd_core.arms.downstream import DownstreamController
from t2rd_core.arms.joints import JointTracker
from t2rd_core.arms.settings import ArmSettings
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.geometry.pose import Pose
from t2rd_core.motion.contact_zone import ContactZone
from t2rd_core.motion.gate import Bounds, Place
from t2rd_core.motion.homing import HOME_JOINT_SPEED_RAD_S, HOME_SPEED_M_S, Homing
from t2rd_core.motion.stopping import EASING_M_S, Hold, Retreat
from t2rd_core.motion.targets import Command, PositionTarget, TwistTarget
from t2rd_core.motion.tour import TOUR_SPEED_M_S, Tour
from t2rd_core.motion.tracking import TrackingMonitor
from t2rd_core.runtime import safety
from t2rd_core.runtime.limits import CORRECTION_PER_S, VelocityLimiter, towards
from t2rd_core.runtime.robot import RobotSpec

MAX_JOINT_SPEED_RAD_S = 2.0  # for a URDF that gives no limit, or a careless one
_TURN_SPEED_RAD_S = 0.2
_TURN_ACCELERATION_RAD_S2 = 1.0
_SHARE_OF_JOINT_SPEED = 0.5
_START_SLACK_RAD = math.radians(safety.START_SLACK_DEG)
_BACK_OFF_M = 0.003  # behind the tool's place of contact
_LEFT_CONTACT_M = 0.04
_ANYWHERE = ((-math.inf,) * 3, (math.inf,) * 3)


class ToolPlace(NamedTuple):
    position_m: np.ndarray  # with z from the table top
    yaw_rad: float
    tilt_rad: np.ndarray  # the turn that would point it down

    @property
    def is_upright(self) -> bool:
        return math.hypot(*self.tilt_rad) < _START_SLACK_RAD


class ArmMotion:
    """Moves a target ahead of the arm. `follow` and `go_home` raise `safety.Fault`.

    `needs_trained_yaw` is for a policy that a hand turned about the vertical would mislead.
    """

    def __init__(
        self,
        arm: ArmSettings,
        robot: RobotSpec,
        kinematics: Kinematics,
        joints: JointTracker,
        zone: ContactZone,
        needs_trained_yaw: bool = False,
    ) -> None:
        self._arm, self._robot, self.kinematics, self._joints = arm, robot, kinematics, joints
        self.tracking, self._zone = TrackingMonitor(arm.contact_lag_m), zone
        self.pace = 1.0  # the share of the policy's speed that the nearness of contact leaves
        self._retreat = Retreat(np.zeros(3))
        self._tracked_s, self._is_astray, self.is_touring = -math.inf, False, False
        self._downstream = DownstreamController()
        self._target: PositionTarget | TwistTarget | None = None
        self._hold: Hold | None = None
        self._workspace_m = low_m, high_m = arm.workspace_m(robot)
        start_m = robot.start_position_m + arm.table_origin_m
        self._start = Pose.of(start_m.tolist(), robot.flange_orientation_xyzw)
        # Another arm's flange has another zero, so there the trained yaw is unknown.
        knows_yaw = arm.is_trained_arm(robot)
        self._goes_by_yaw = bool(robot.max_yaw_rad) or (needs_trained_yaw and knows_yaw)
        self._way_home = Homing(arm, robot, self._start, zone)
        speed_m_s, acceleration = robot.max_speed_m_s, robot.max_acceleration_m_s2
        self._run_limiter = VelocityLimiter(
            speed_m_s, acceleration, low_m.tolist(), high_m.tolist()
        )
        # Homing starts outside the workspace, and its path only rises until it is above the start.
        self._home_limiter = VelocityLimiter(HOME_SPEED_M_S, acceleration, *_ANYWHERE)
        self._tour_limiter = VelocityLimiter(TOUR_SPEED_M_S, acceleration, *_ANYWHERE)
        self._turn_limiter = VelocityLimiter(
            _TURN_SPEED_RAD_S, _TURN_ACCELERATION_RAD_S2, *_ANYWHERE
        )
        self._yaw_limiter = robot.yaw_limiter()
        joint_rad_s = _SHARE_OF_JOINT_SPEED * kinematics.max_speeds_rad_s
        slow_rad_s = joint_rad_s.clip(max=HOME_JOINT_SPEED_RAD_S)
        far_m = np.full(3, math.inf)
        above_table_m = np.append(-far_m[:2], arm.table_height_m + arm.table_clearance_m)
        self._running = Bounds(
            speed_m_s, joint_rad_s.clip(max=MAX_JOINT_SPEED_RAD_S), low_m, high_m
        )
        self._homing = Bounds(HOME_SPEED_M_S, slow_rad_s, above_table_m, far_m)
        self._easing = Bounds(EASING_M_S, slow_rad_s, -far_m, far_m)

    @property
    def is_settling(self) -> bool:
        """The stop under way has more to send."""
        return self._hold is not None and not self._hold.is_settled

    @property
    def needs_still_arm(self) -> bool:
        """The next motion starts from a reading, and a moving arm has left that place already."""
        return self._arm.output != "twist" and self._target is None

    @property
    def has_left_contact(self) -> bool:
        """The tool has got well away from where it last met something."""
        touched_m, tool_m = self._zone.touched_m, self.measured().position_m - self._table_origin_m
        return bool(touched_m) and math.dist(tool_m, touched_m[-1]) > _LEFT_CONTACT_M

    def use(self, downstream: DownstreamController) -> None:
        self._downstream = downstream
        self._target = self._hold = None

    def measured(self) -> Pose:
        return self.kinematics.tool_pose(self._joints.positions_rad)

    def place_at(self, time_s: float | None = None) -> ToolPlace | None:
        """By the newest joints, or by those of a moment ago. None before the arm has told them."""
        if not (joints := self._joints).has_all:
            return None
        joints_rad = joints.positions_rad if time_s is None else joints.positions_at(time_s)
        pose = self.kinematics.tool_pose(joints_rad)
        tool_m = pose.position_m - self._arm.table_origin_m
        return ToolPlace(tool_m, pose.yaw_from(self._start), self._tilt_to_start_rad(pose))

    def start_refusal(self) -> str | None:
        pose, arm = self.measured(), self._arm
        if (height_m := pose.position_m[2] - arm.table_height_m) < arm.table_clearance_m / 2:
            return (
                f"the tool is at or below the table, by {-height_m:.3f} m; check table_height_m "
                "and tool_offset_m, or call ~/home"
            )
        yaw_rad = pose.yaw_from(self._start)
        if self._goes_by_yaw and abs(yaw_rad) > self._robot.max_yaw_rad + _START_SLACK_RAD:
            turned = f"it is turned {math.degrees(yaw_rad):.0f} degrees from the start"
            return f"the tool is outside the trained region: {turned}; call ~/home"
        tilt_rad = float(np.linalg.norm(self._tilt_to_start_rad(pose)))
        return safety.outside_trained_region(pose.position_m, tilt_rad, self._workspace_m)

    def begin(self) -> None:
        """Start from rest: at the last command if the arm still keeps it, or else at the arm."""
        self.watch(True)
        reading = self._reading()
        if not (self._hold and isinstance(self._target, PositionTarget)):
            kind = TwistTarget if self._arm.output == "twist" else PositionTarget
            self._target = kind(self._arm, self.kinematics, self._downstream, reading)
        self._hold, self._is_astray = None, False
        if isinstance(self._target, PositionTarget):
            self._target.begin()
        self.tracking.begin()
        self._zone.touched_m.clear()
        self.is_touring = False
        self._table_origin_m = self._arm.table_origin_m  # from which the contact zone counts
        now, _ = self._target.origin(reading)
        upright = now.moved(np.append(np.zeros(3), self._tilt_to_start_rad(now)))
        rotation = self._start.rotation if self._goes_by_yaw else upright.rotation
        # The trained height, and not the present one, which would sink with every sag.
        self._held = Pose(self._start.position_m, rotation)
        self._reset_limiters()

    def track(self, now_s: float) -> None:
        """Compare any new reading with the commands. Call it before each of them."""
        if (measured_s := self._joints.measured_s) != self._tracked_s:
            self._tracked_s = measured_s
            self.tracking.note_reading(self.measured().position_m, now_s - measured_s)

    def follow(
        self, desired_m_s: np.ndarray, speed_scale: float, dt_s: float, desired_rad_s: float = 0.0
    ) -> Command:
        assert self._target is not None
        reading = self._reading()
        now, _ = self._target.origin(reading)
        to_held = now.step_to(self._held)
        if "z" not in self._robot.action_axes:
            desired_m_s = np.append(desired_m_s[:2], CORRECTION_PER_S * to_held[2])
        tool_m = now.position_m - self._arm.table_origin_m
        desired_m_s = self._zone.past_pile(tool_m, self._zone.lined_up(tool_m, desired_m_s))
        desired_m_s = desired_m_s * speed_scale
        desired_rad_s *= speed_scale
        self.pace = self._zone.pace(tool_m, desired_m_s, desired_rad_s, self.tracking.delay_s)
        desired_m_s[: 2 if desired_m_s[2] > 0 else 3] *= self.pace
        self._run_limiter.step(desired_m_s, now.position_m, dt_s)
        # Any tilt is closed, and not merely held. A part must go in upright, and a policy that
        # tells the tool's place from the wrist would stop centimetres beside its goal.
        if not self._robot.max_yaw_rad:
            turn_rad_s = towards(to_held[3:], _TURN_SPEED_RAD_S)
            return self._advance(reading, self._run_limiter, turn_rad_s, self._running, dt_s)
        upright_rad_s = towards(self._tilt_to_start_rad(now), _TURN_SPEED_RAD_S)
        most_rad_s = self._downstream.max_turn_rad_s
        desired_rad_s = min(max(desired_rad_s * self.pace, -most_rad_s), most_rad_s)
        rate_rad_s = self._yaw_limiter.step(desired_rad_s, now.yaw_from(self._start), dt_s)
        return self._advance(
            reading,
            self._run_limiter,
            upright_rad_s,
            self._running,
            dt_s,
            yaw_rate_rad_s=rate_rad_s,
        )

    def go_home(self, dt_s: float) -> Command | None:
        """None once the tool is there."""
        assert self._target is not None
        reading = self._reading()
        now, joints_rad = self._target.origin(reading)
        tilt_rad = self._tilt_to_start_rad(now)
        if not (ahead := self._way_home.ahead(now, joints_rad, tilt_rad, self.tracking.delay_s)):
            return None
        self._home_limiter.step(ahead.velocity_m_s, None, dt_s)
        turn_rad_s = towards(ahead.turn_rad, _TURN_SPEED_RAD_S)
        posture_rad = towards(ahead.posture_rad, _TURN_SPEED_RAD_S) * dt_s
        return self._advance(
            reading, self._home_limiter, turn_rad_s, self._homing, dt_s, posture_rad
        )

    def begin_tour(self, knows_table: bool) -> Tour:
        """The calibration motion, from where the tool is."""
        assert self._target is not None
        arm, robot, (now, joints_rad) = self._arm, self._robot, self._target.origin(self._reading())
        table_m = arm.table_height_m if knows_table else None
        box_m = (self._workspace_m[0], np.append(self._workspace_m[1][:2], arm.workspace_max_m[2]))
        tour = Tour(self.kinematics, joints_rad, box_m, table_m, self._zone.top_m)
        has_yaw = arm.is_trained_arm(robot) or robot.max_yaw_rad
        upright = self._start if has_yaw else None
        tour.sweep(self._tilt_to_start_rad(now), upright, twice=robot.wrist_camera is None)
        return tour

    def take_tour(self, tour: Tour, speed_m_s: float, dt_s: float) -> tuple[Command, bool]:
        """The next command, and whether the tour has nothing left to do."""
        assert self._target is not None
        reading, start_m, self.is_touring = self._reading(), tour.start.position_m, True
        now, joints_rad = self._target.origin(reading)
        self._table_origin_m = np.array([0, 0, tour.table_m])
        ahead = tour.twist(now, reading.tool, speed_m_s)
        twist = np.zeros(6) if ahead is None else ahead
        if not tour.is_over_start(now):  # it came up that way
            tool_m = now.position_m - self._table_origin_m
            twist = twist * self._zone.pace(tool_m, twist[:3], 0.0, self.tracking.delay_s)
        self._tour_limiter.step(twist[:3], None, dt_s)
        low_m, high_m = np.array(self._arm.workspace_min_m), np.array(self._arm.workspace_max_m)
        low_m[2] = start_m[2]
        bounds = Bounds(TOUR_SPEED_M_S, self._homing.turn_rad_s, low_m, high_m)
        posture_rad = towards(tour.posture_error_rad(joints_rad), _TURN_SPEED_RAD_S) * dt_s
        posture_rad *= self._arm.output == "trajectory" and len(joints_rad) > 6
        command = self._advance(reading, self._tour_limiter, twist[3:], bounds, dt_s, posture_rad)
        return command, ahead is None

    def begin_backing_off(self, lifts: bool) -> None:
        """From a contact. With `lifts`, up to the start height, for the policy to line up."""
        assert self._target is not None
        tool_m = self.measured().position_m
        self._zone.touched_m.append(tool_m - self._table_origin_m)
        # The command of an arm that sags is higher.
        height_m = max(tool_m[2], self._target.due_m[2])
        lift_m = max(0.0, self._start.position_m[2] - height_m) * lifts
        self._retreat = Retreat(self.tracking.way_back_m(_BACK_OFF_M), lift_m)
        self.tracking.is_learning = False
        self._reset_limiters()

    def back_off(self, dt_s: float) -> Command | None:
        """None once that is done. It turns back at once, since each tick of delay adds force."""
        if self._retreat.is_over and not self.tracking.is_catching_up:
            return None
        assert self._target is not None
        reading = self._reading()
        velocity_m_s = self._target.followable(self._retreat.velocity_m_s(dt_s), reading, dt_s)
        command = self._move(reading, np.append(velocity_m_s, [0.0] * 3), self._easing, dt_s)
        self._retreat.advance(command.linear_m_s * dt_s)
        return command

    def hold(self, joints_are_fresh: bool, dt_s: float, is_loaded: bool) -> Command:
        """One command of a stop. Once the arm's place is in doubt, no position goes out."""
        target = self._target
        if joints_are_fresh and target is not None:
            reading = self._reading()
            if self._hold is None:
                tool_m = reading.tool.position_m - self._table_origin_m
                self._hold = Hold(self.tracking, may_touch=self._zone.distance_m(tool_m) == 0)
            hold, gap_m = self._hold, target.due_m - reading.tool.position_m
            twist = np.append(hold.velocity_m_s(gap_m, is_loaded, dt_s), [0.0] * 3)
            with suppress(safety.Fault):
                command = self._move(reading, twist, self._easing, dt_s)
                if hold.retreat:
                    hold.retreat.advance(command.linear_m_s * dt_s)
                is_twist = isinstance(target, TwistTarget)
                return command if is_twist else replace(command, linear_m_s=np.zeros(3))
        self._target = self._hold = None
        return Command()

    def distrust_command(self) -> None:
        """The arm did not follow, so the next motion must start from where it really is."""
        self._is_astray = True

    def watch(self, joints_are_fresh: bool) -> None:
        """Call it between motions, so that the next one knows where to start."""
        target, hold = self._target, self._hold
        if not (
            joints_are_fresh
            and not self._is_astray
            and hold is not None
            and isinstance(target, PositionTarget)
            and hold.is_kept(target.sent, self._reading())
        ):
            self._target = self._hold = None

    def _reset_limiters(self) -> None:
        for limiter in (self._run_limiter, self._home_limiter, self._tour_limiter):
            limiter.reset()
        self._turn_limiter.reset()
        self._yaw_limiter.reset()

    def _reading(self) -> Place:
        return Place(self.measured(), self._joints.positions_rad.copy())

    def _advance(
        self,
        reading: Place,
        limiter: VelocityLimiter,
        turn_rad_s: np.ndarray,
        bounds: Bounds,
        dt_s: float,
        posture_step_rad: np.ndarray | None = None,
        yaw_rate_rad_s: float = 0.0,
    ) -> Command:
        assert self._target is not None
        limiter.velocity_m_s = self._target.followable(limiter.velocity_m_s, reading, dt_s)
        turn_rad_s = self._turn_limiter.step(turn_rad_s, None, dt_s) + (0.0, 0.0, yaw_rate_rad_s)
        twist = np.concatenate([limiter.velocity_m_s, turn_rad_s])
        return self._move(reading, twist, bounds, dt_s, posture_step_rad)

    def _move(
        self,
        reading: Place,
        twist: np.ndarray,
        bounds: Bounds,
        dt_s: float,
        posture_step_rad: np.ndarray | None = None,
    ) -> Command:
        assert self._target is not None
        kinematics, (origin, joints_rad) = self.kinematics, self._target.origin(reading)
        step_rad: np.ndarray = np.zeros(len(joints_rad))
        if twist.any() or self._hold is None:
            if self._arm.output != "trajectory":
                origin = reading.tool  # the controller solves for the joints; we foresee the limits
            goal = origin.moved(twist * dt_s)
            step_rad = kinematics.joint_step_rad(joints_rad, goal, posture_step_rad)
            limits_rad = (kinematics.lower_rad, kinematics.upper_rad)
            if fault := safety.find_joint_fault(
                self._joints.names, joints_rad, step_rad, limits_rad
            ):
                raise fault
            slowdown = max(1.0, float(np.max(np.abs(step_rad) / (bounds.turn_rad_s * dt_s))))
            twist, step_rad = twist / slowdown, step_rad / slowdown
        if self._arm.output == "pose":
            bounds = bounds._replace(turn_rad_s=_TURN_SPEED_RAD_S + self._robot.max_yaw_rate_rad_s)
        command = self._target.move(twist, step_rad, reading, bounds, dt_s)
        self.tracking.note_command(command.linear_m_s, dt_s)
        return command

    def _tilt_to_start_rad(self, pose: Pose) -> np.ndarray:
        """The smallest turn that points the tool down, as in training."""
        goal = np.array([0.0, 0.0, -1.0])
        now = pose.rotation @ (goal @ self._start.rotation)
        axis = np.cross(now, goal)
        sine = float(np.linalg.norm(axis))
        direction = axis / sine if sine > 1e-9 else pose.rotation[:, 0]
        return direction * math.atan2(sine, now @ goal)
