"""Seeded sequences of calls, clock faults and bad readings, and the bounds that must hold."""

import contextlib
import math

import numpy as np
import pytest
from desk import Desk

from t2rd_core.control.supervisor import MAX_STEP_S, Mode
from t2rd_core.motion.homing import HOME_JOINT_SPEED_RAD_S
from t2rd_core.motion.stopping import EASING_M_S
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.outcome import Refusal

EVENTS = 70


def disturb(desk, rng):
    """One event, which lasts until the next."""
    controller, noise = desk.controller, rng.normal(size=7)
    desk.readings, desk.clock_step_s = (lambda joints_rad: [joints_rad]), TICK_S
    desk.joint_age_s, desk.image_age_s, desk.is_blocked = 0.0, 0.0, False
    lies = [
        lambda joints_rad: [],
        lambda joints_rad: [np.zeros(7)],
        lambda joints_rad: [joints_rad, joints_rad + noise],
        lambda joints_rad: [joints_rad + math.tau * (noise > 1)],
        lambda joints_rad: [np.where(noise > 0.5, math.nan, joints_rad)],
    ]
    event = rng.choice(
        ["enable", "steer", "home", "disable", "lie", "late", "clock", "block", "jog", "speed"],
        p=[0.36, 0.2, 0.06, 0.06, 0.1, 0.03, 0.08, 0.04, 0.03, 0.04],
    )
    if event in ("enable", "home"):
        with contextlib.suppress(Refusal):
            getattr(controller, event)(desk.now_s, wait=rng.random() < 0.5)
    if event in ("enable", "steer"):
        desk.action = rng.choice([-9, -1, 0.3, 1, math.nan], 3, p=[0.1, 0.35, 0.14, 0.4, 0.01])
    elif event == "disable":
        controller.disable()
    elif event == "lie":
        desk.readings = lies[rng.integers(len(lies))]
    elif event == "late":
        desk.joint_age_s, desk.image_age_s = rng.choice([0.0, 2.0], 2)
    elif event == "clock":
        desk.clock_step_s = rng.choice([0.0, -TICK_S, 0.001, 30.0])
        desk.now_s -= rng.choice([0.0, 50.0])
    elif event == "block":
        desk.is_blocked = True
    elif event == "speed":
        controller.supervisor.speed_scale = rng.uniform(0.05, 1)
    elif event == "jog":
        desk.now_s += rng.uniform(0.3, 3)
        desk.put(desk.robot.start_joint_positions_rad + 0.03 * noise)


@pytest.mark.parametrize("output", ["trajectory", "pose", "twist"])
@pytest.mark.parametrize("seed", range(4))
def test_no_step_speed_or_workspace_bound_is_ever_broken(tmp_path, output, seed):
    rng = np.random.default_rng([seed, len(output)])
    desk = Desk(tmp_path, output, ("reach", "peg")[seed % 2], latch_faults=seed < 2)
    controller, top_m_s = desk.controller, desk.robot.max_speed_m_s
    low_m, high_m = controller.arm.workspace_m(desk.robot)
    moving_ticks = 0
    for _ in range(EVENTS):
        disturb(desk, rng)
        # A false pose that stands alone for longer than this cannot be told from the truth.
        for _ in range(rng.integers(1, 14)):
            was_busy, count = controller.is_busy, len(desk.commands)
            arm_m, before_rad = desk.tool_m, desk.set_point_rad
            desk.tick()
            if len(desk.commands) == count:
                continue
            assert was_busy
            command, mode = desk.commands[-1], controller.mode
            moving_ticks += bool(command.linear_m_s.any())
            assert np.abs(command.linear_m_s).max() <= top_m_s + 1e-9
            if mode not in (Mode.RUNNING, Mode.HOMING):  # a stop may only ease off
                assert math.hypot(*command.linear_m_s) <= EASING_M_S + 1e-9
            if output == "twist" or command.flange is None:
                continue
            dt_s = min(max(desk.clock_step_s, TICK_S), MAX_STEP_S)
            before_m, sent_m = desk.kinematics.tool_pose(before_rad).position_m, desk.sent[-1][1]
            assert np.abs(sent_m - before_m).max() <= top_m_s * dt_s + 0.002
            assert math.dist(sent_m, arm_m) <= 0.026
            joint_rad_s = HOME_JOINT_SPEED_RAD_S if mode is Mode.HOMING else 2.61 / 2
            assert np.abs(desk.set_point_rad - before_rad).max() <= joint_rad_s * dt_s + 0.005
            if mode is Mode.RUNNING:
                assert (sent_m >= np.minimum(low_m, before_m) - 0.001).all()
                assert (sent_m <= np.maximum(high_m, before_m) + 0.001).all()
            assert sent_m[2] >= min(before_m[2], 0.005) - 0.001
    assert moving_ticks > 30 and controller.supervisor.faults > 1
