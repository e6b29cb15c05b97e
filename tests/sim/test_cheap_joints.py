"""An arm whose joint zeros are off and whose servos sag, in the environment and behind a driver."""

from math import degrees, radians

import numpy as np
import pytest
from scripted import blind_env

from t2rd_core.settings.randomisation import Variation
from t2rd_core.settings.scene import Scene
from t2rd_sim.cell.bench_errors import BenchErrors
from t2rd_sim.cell.cell import Cell
from t2rd_sim.driven_arm import DrivenArm
from t2rd_sim.randomisation.randomiser import Randomiser


def test_wrong_zeros_tilt_the_hand_and_mislead_the_policy_and_the_driver():
    keywords = {"variation": {"joint_error_deg": 2}, "variation_at_bounds": True, "proprio": True}
    with blind_env("pick", robot="so101", **keywords) as env:
        seen, cell = env.reset(seed=1)[0], env.cell
        zeros_rad, arm = np.array(cell.errors.joint_zeros_rad), DrivenArm(cell)
        assert np.abs(zeros_rad) == pytest.approx(radians(2))
        assert seen["tool_position"] == pytest.approx(arm.tool_m, abs=1e-6)
        assert np.linalg.norm(seen["tool_position"] - cell.tool_position_m) > 0.004
        assert seen["tool_yaw"][0] == pytest.approx(0, abs=1e-3)
        assert degrees(cell.tool_yaw_rad) == pytest.approx(
            degrees(zeros_rad[[0, 4]] @ (1, -1)), abs=0.2
        )
        tilt_rad = np.arccos(-cell.flange.rotation[2, 2])
        assert tilt_rad == pytest.approx(abs(zeros_rad[1:4].sum()), abs=2e-3)

        exact = Cell("pick", "so101")
        exact.pose_joints([*arm.joint_positions.values()][:5] - zeros_rad)
        assert exact.tool_position_m == pytest.approx(cell.tool_position_m, abs=1e-6)


def test_a_sagging_arm_hangs_below_its_commands_and_says_so():
    cell, drops_m = Cell("pick", "so101"), []
    cell.set_errors(BenchErrors(sag_m=0.01))
    start_m = cell.robot.start_position_m
    cell.reset(start_m, np.array([0.2, -0.1]))
    assert cell.tool_position_m == pytest.approx(start_m, abs=3e-4)
    for speed_m_s in (0.0, 0.1):
        for tick in range(50):
            cell.move_tool(np.array([speed_m_s * (tick < 25), 0, 0]), 0.02)
            cell.advance(0.02)
        assert cell.reported_tool_m == pytest.approx(cell.tool_position_m)
        with cell.joints.as_commanded():
            commanded_m = cell.tool_position_m
        drops_m.append(commanded_m[2] - cell.tool_position_m[2])
        assert commanded_m[2] == pytest.approx(start_m[2] + drops_m[0], abs=3e-4)
    assert drops_m[0] == pytest.approx(0.01, abs=0.002) and drops_m[1] > 1.3 * drops_m[0]


def test_an_exact_bench_draws_no_random_number():
    rng = np.random.default_rng(0)
    assert Randomiser(Variation(), Scene()).bench(rng, 7) == BenchErrors()
    assert rng.random() == np.random.default_rng(0).random()
