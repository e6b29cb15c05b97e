"""Backing off on force, against a stiff table and behind a sensor with a bias."""

import math

import numpy as np
import pytest
from desk import Desk

from t2rd_core.control.controller import Controller
from t2rd_core.control.supervisor import Mode
from t2rd_core.errors import InputError
from t2rd_core.runtime.outcome import Refusal
from t2rd_sim.cell.cell import Cell

BIAS_N = np.array([12.0, -40.0, 25.0])
DOWN = (0, 0, -0.1)


class SensingDesk(Desk):
    """An obstacle 1 cm under the start holds the tool, and its force grows with the lead."""

    def __init__(self, folder, output="trajectory", sensor=lambda n: n + BIAS_N, **settings):
        self.sensor, self.top_m, self.force_age_s = sensor, -1.0, 0.0
        super().__init__(folder, output, "peg", **{"max_force_n": 20} | settings)
        self.top_m = self.tool_m[2] - 0.01

    @property
    def pressing_n(self):
        sent_m = self.kinematics.tool_pose(self.set_point_rad).position_m
        return 30_000 * max(0.0, min(self.top_m, self.tool_m[2]) - sent_m[2]) * self.is_blocked

    def tick(self):
        sent_m = self.kinematics.tool_pose(self.set_point_rad).position_m
        self.is_blocked = sent_m[2] < self.tool_m[2] <= self.top_m
        if (force_n := self.sensor(np.array([0, 0, self.pressing_n]))) is not None:
            self.controller.read_force(force_n, self.now_s, self.force_age_s)
        super().tick()


@pytest.mark.parametrize("output", ["trajectory", "pose", "twist"])
@pytest.mark.parametrize("latch_faults", [True, False])
def test_too_much_force_backs_off_tries_again_and_ends_blocked(tmp_path, output, latch_faults):
    desk = SensingDesk(tmp_path, output, latch_faults=latch_faults, max_retries=1)
    desk.drive(DOWN, 6.0)
    figures = desk.controller.outcome.figures
    assert desk.outcome == "blocked" and figures["contacts"] == 2
    assert 20 < figures["peak_force_n"] < 30 and desk.tool_m[2] > desk.top_m + 0.005


def test_a_bias_and_a_missing_axis_stop_nothing(tmp_path):
    desk = SensingDesk(tmp_path, sensor=lambda force_n: force_n + (math.nan, math.nan, 300))
    desk.drive((0.1, 0, 0), 1.0)
    assert desk.controller.mode is Mode.RUNNING
    desk.drive(DOWN, 8.0)
    assert desk.outcome == "blocked" and "it met" in desk.controller.outcome.reason


def test_a_peak_between_two_ticks_counts_and_is_told_at_the_end(tmp_path):
    desk = SensingDesk(tmp_path)
    desk.drive((0.1, 0, 0), 0.5)
    desk.controller.read_force(BIAS_N + (15, 15, 0), desk.now_s)
    desk.drive((0, 0, 0), 3.0)
    assert desk.outcome == "stalled"
    assert "struck something once and backed off (it met 21 N)" in desk.controller.outcome.reason


def test_a_force_that_outlasts_the_backing_off_forbids_runs_but_not_homing(tmp_path):
    desk = SensingDesk(tmp_path)
    desk.drive((0.4, 0, 0), 1.0)
    desk.sensor = lambda _: BIAS_N + (25, 0, 0)
    desk.run(1.5)
    assert desk.outcome == "force"
    with pytest.raises(Refusal, match="max_force_n is 20"):
        desk.controller.enable(desk.now_s)
    desk.controller.home(desk.now_s)
    desk.run(15.0)
    assert desk.controller.state == "disabled: at the start pose"


def test_a_sensor_is_used_without_any_setting_and_must_then_keep_up(tmp_path):
    desk = SensingDesk(tmp_path, max_force_n=None, sensor=lambda _: None)
    desk.drive((0.2, 0, 0), 0.6)
    assert desk.controller.mode is Mode.RUNNING
    desk.sensor = lambda force_n: force_n + BIAS_N
    desk.drive(DOWN, 8.0)
    assert desk.outcome == "blocked" and 15 < desk.controller.outcome.figures["peak_force_n"] < 25
    desk.sensor = lambda _: None
    desk.run(0.5)
    with pytest.raises(Refusal, match="stale_wrench"):
        desk.controller.enable(desk.now_s)


def test_a_sensor_that_the_user_names_is_waited_for(tmp_path):
    desk = SensingDesk(tmp_path, max_force_n=None, wrench_topic="ft", sensor=lambda _: None)
    with pytest.raises(Refusal, match="stale_wrench"):
        desk.controller.enable(desk.now_s)


def test_a_sensor_that_never_changes_is_found_out_at_the_first_contact(tmp_path):
    desk = SensingDesk(tmp_path, sensor=lambda _: np.zeros(3))
    desk.drive(DOWN, 4.0)
    assert desk.outcome == "stale_wrench" and "stuck" in desk.controller.outcome.reason
    assert desk.pressing_n == 0


def test_only_homing_takes_a_new_zero(tmp_path):
    desk = SensingDesk(tmp_path)
    desk.drive((0.1, 0, 0), 0.5)
    desk.controller.disable()
    desk.sensor = lambda force_n: force_n  # as when the driver is told to zero its sensor
    desk.run(0.5)
    with pytest.raises(Refusal, match="force"):
        desk.controller.enable(desk.now_s)
    desk.controller.home(desk.now_s)
    desk.run(6.0)
    desk.drive((0.1, 0, 0), 0.5)
    assert desk.controller.mode is Mode.RUNNING


@pytest.mark.parametrize(
    "change",
    [
        {"sensor": lambda _: None},
        {"sensor": lambda _: BIAS_N * (1, 1, math.nan)},
        {"sensor": lambda _: [math.inf] * 3},
        {"force_age_s": 0.5},
    ],
    ids=["silent", "an axis lost", "infinite", "late"],
)
def test_a_run_brakes_and_then_ends_without_a_usable_force(tmp_path, change):
    desk = SensingDesk(tmp_path)
    desk.drive((0.2, 0, 0), 0.6)
    vars(desk).update(change)
    desk.run(0.2)
    assert desk.controller.mode is Mode.RUNNING and abs(desk.commands[-1].linear_m_s[0]) < 1e-6
    desk.run(0.5)
    assert desk.outcome == "stale_wrench"
    with pytest.raises(Refusal, match="stale_wrench"):
        desk.controller.home(desk.now_s)


def test_readings_that_would_guard_nothing_are_refused(tmp_path):
    with pytest.raises(InputError, match="without an arm"):
        Controller(Desk(tmp_path).policy).step(0.0, force_n=[0, 0, 0])
    with pytest.raises(InputError, match="without the torque"):
        SensingDesk(tmp_path).controller.step(0.0, force_n=np.zeros(6))


def test_the_simulated_sensor_is_pushed_up_by_the_rim():
    cell = Cell("peg")
    cell.reset(np.array([0.545, 0.0, 0.065]), np.array([0.5, 0.0]))
    assert not cell.sensed_force_n().any()
    for _ in range(40):
        cell.move_tool(np.array([0, 0, -0.02]), 0.02)
        cell.advance(0.02)
    assert cell.contact_force_n() > 20
    assert cell.sensed_force_n()[2] == pytest.approx(cell.contact_force_n(), rel=0.05)
