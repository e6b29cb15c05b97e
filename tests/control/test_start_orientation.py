"""Runs that start with a hand that leans or is turned, as after jogging or another policy."""

import numpy as np
import pytest
from stand_ins import robot

from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.outcome import Refusal
from t2rd_core.runtime.policy import Policy
from t2rd_sim.as_node import NodeBench, Setup
from t2rd_sim.driven_arm import CYCLE_S
from t2rd_sim.factory import rebuild_env


@pytest.fixture
def start():
    """Gives a bench whose hand is turned by these degrees about the base's axes."""
    envs = []

    def bench_for(name, turn_deg, seed=0, look="plain", **settings):
        policy = Policy(name, "cpu")
        envs.append(rebuild_env(policy.info, look=look))
        bench = NodeBench(policy, envs[-1], seed, Setup(settings))
        cell = bench.cell
        for _ in range(4):  # the solver takes small steps
            with cell.tilted(tuple(np.radians(turn_deg) / 4)):
                joints_rad = cell.joint_positions_rad.copy()
            cell.pose_joints(joints_rad)
        cell.set_joint_targets(joints_rad)
        bench.arm.reset()
        assert off_deg(bench) == pytest.approx(np.linalg.norm(turn_deg), abs=0.7)
        return bench

    yield bench_for
    for env in envs:
        env.close()


def off_deg(bench):
    flange = bench.cell.flange
    trained = Pose.of(flange.position_m, robot().flange_orientation_xyzw)
    return np.degrees(np.linalg.norm(flange.step_to(trained)[3:]))


@pytest.mark.parametrize("output", ["trajectory", "pose", "twist"])
def test_a_run_rights_a_hand_that_leans_or_is_a_little_turned(start, output):
    bench = start("reach-pixels", (5, 7, 8), output=output)
    episode = bench.run()
    assert (episode.outcome, episode.success) == ("arrived", True), episode.reason
    assert off_deg(bench) < 3


def test_a_peg_that_starts_askew_goes_in_upright_and_touches_nothing(start):
    bench = start("peg-pixels", (0, 9, 0))
    episode = bench.run()
    assert (episode.outcome, episode.success, episode.peak_force_n) == ("arrived", True, 0)
    assert off_deg(bench) < 0.5


@pytest.mark.parametrize("turn_deg", [20, -80])
def test_a_policy_with_no_labels_refuses_a_turned_hand_until_it_is_homed(start, turn_deg):
    bench = start("reach-pixels", (0, 0, turn_deg))
    episode = bench.run()
    assert episode.outcome == "refused" and episode.travel_m < 0.001
    assert f"turned {turn_deg} degrees" in episode.reason
    bench.sees_while_idle = True
    for _ in range(round(1 / CYCLE_S)):
        bench.cycle()
    with pytest.raises(Refusal, match="call ~/home"):
        bench.controller.enable(bench.now_s)
    assert bench.home().outcome == "home"
    assert bench.run().outcome == "arrived"


def test_keypoints_leave_a_turned_hand_as_it_is_turned(start):
    bench = start("reach", (0, 0, 30))
    episode = bench.run()
    assert (episode.outcome, episode.success) == ("arrived", True), episode.reason
    assert off_deg(bench) == pytest.approx(30, abs=1)


@pytest.mark.parametrize("lean_deg", [9.5, -9.5])
@pytest.mark.parametrize("seed", [0, 5])
def test_a_leaning_hand_is_not_taken_for_a_camera_that_has_moved(start, lean_deg, seed):
    bench = start("peg", (lean_deg, 0, 0), seed, "validation")
    bench.controller.enable(bench.now_s, wait=True)
    while bench.run_s < 0.2 and bench.controller.is_busy:
        bench.cycle()
    assert bench.controller.outcome is None, bench.controller.outcome
