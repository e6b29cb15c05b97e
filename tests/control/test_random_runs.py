"""Seeded sequences of runs on the simulated arm, with faults of the gripper, wrench and clock."""

import contextlib
import math

import numpy as np
import pytest

from benchmarks.mishaps.cases import FINGER, Mishap, Staged
from t2rd_core.control.supervisor import Mode
from t2rd_core.runtime.outcome import Refusal
from t2rd_sim.as_node import Setup
from t2rd_sim.driven_arm import CYCLE_S

EVENTS, UNDERGROUND_M = 18, np.array([0, 0, -3.0])
IN_THE_WAY = {"peg": ("lid", 0.062), "insert": ("chip", 0.02), "pick": ("cube", 0.044)}


class Restless(Staged):
    """It checks every command and every outcome."""

    def __init__(self, task, seed, output):
        self.spoil_finger, self.spoil_force, self.arrivals = float, np.array, 0
        mishap = Mishap(task, force=lambda _, force_n: self.spoil_force(force_n))
        super().__init__(mishap, seed, Setup({"output": output}), "plain")
        self.reported, self.idle_s, self.began_in_goal = None, 0.0, False

    def joints(self):
        joints = super().joints()
        return joints | {FINGER: self.spoil_finger(joints[FINGER])} if FINGER in joints else joints

    def send(self, command):
        if (position := command.gripper_position) is not None:
            assert self.controller.mode is Mode.RUNNING
            is_lifted = self.object_m[2] > 0.03
            assert position == 0 or not is_lifted or self.cell.task.error_m(self.cell) < 0.06
        super().send(command)

    def wait(self, duration_s):
        for _ in range(round(duration_s / CYCLE_S)):
            set_point_m = self.arm.set_point_m
            self.cycle()
            assert math.dist(set_point_m, self.arm.set_point_m) < 0.01
            assert self.cell.contact_force_n() < 80
            self.idle_s = (self.idle_s + CYCLE_S) * (not self.controller.is_busy)
            assert self.idle_s < 1 or math.hypot(*self.cell.sensed_force_n()) < 5
            if (outcome := self.controller.outcome) not in (None, self.reported):
                self.reported, self.arrivals = outcome, self.arrivals + outcome.arrived
                assert not outcome.arrived or (self.cell.succeeded() and not self.began_in_goal)

    def disturb(self):
        """One event. A fault of a sensor lasts until the next."""
        rng, controller, (prop, top_m) = self.rng, self.controller, IN_THE_WAY[self.robot.task]
        self.spoil_finger, self.spoil_force = float, np.array
        event = rng.choice(
            ["wait", "disable", "finger", "force", "clock"]
            if controller.is_busy
            else ["run", "run", "run", "home", "reset", "reset"],
            p=[0.62, 0.06, 0.16, 0.1, 0.06] if controller.is_busy else None,
        )
        if event == "reset":  # with the clock, as a simulator would
            self.env.reset(seed=int(rng.integers(1000)))
            self.arm.reset()
            self.cycles, is_blocked = 0, rng.random() < 0.3
            self.put(
                prop, self.cell.goal_position_m + (0, 0, top_m) if is_blocked else UNDERGROUND_M
            )
        if event in ("run", "reset", "home"):
            self.began_in_goal = self.robot.task == "pick" and self.cell.succeeded()
            with contextlib.suppress(Refusal):
                (controller.home if event == "home" else controller.enable)(self.now_s, wait=True)
        elif event == "disable":
            controller.disable()
        elif event == "finger":
            wrong, share = rng.choice([0.0, 0.04, math.nan]), rng.choice([0.05, 0.2])
            self.spoil_finger = lambda position: wrong if rng.random() < share else position
        elif event == "force":
            spoilers = [lambda n: None, lambda n: n * (1, 1, math.nan), lambda n: np.ones(3)]
            self.spoil_force = spoilers[rng.integers(3)]
        elif event == "clock":
            self.cycles += int(rng.choice([-500, 500]))


@pytest.mark.parametrize(
    ("task", "output"),
    [("peg", "pose"), ("insert", "twist"), ("pick", "trajectory")],
)
def test_no_arrival_is_false_and_no_contact_is_hard(task, output):
    bench = Restless(task, 3, output)
    bench.controller.enable(bench.now_s, wait=True)
    while bench.controller.is_busy:  # so that there is an arrival for later runs to inherit
        bench.wait(0.5)
    for _ in range(EVENTS):
        bench.disturb()
        bench.wait(bench.rng.uniform(1.5, 5))
    if not bench.controller.supervisor.faults:  # pick meets few by chance, so its fingers go silent
        bench.spoil_finger, bench.spoil_force, bench.cycles = float, np.array, 0
        bench.controller.disable()
        bench.wait(1)
        bench.env.reset(seed=0)
        bench.arm.reset()
        bench.wait(1)
        bench.controller.enable(bench.now_s, wait=True)
        bench.wait(1.5)
        bench.spoil_finger = lambda _: math.nan
        bench.wait(2)
    assert bench.arrivals and bench.controller.supervisor.faults
