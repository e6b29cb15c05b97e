"""Benches that are not built as the controller is told, and a part that slides in the fingers."""

import numpy as np
import pytest

from t2rd_core.errors import InputError
from t2rd_sim.cell.cell import Cell
from t2rd_sim.driven_arm import DrivenArm
from t2rd_sim.env import CellEnv


def env_with(task, **variation):
    keywords = {"variation": variation, "variation_at_bounds": True, "proprio": True}
    return CellEnv(task, "plain", image_size_px=64, **keywords)


@pytest.mark.parametrize("task", ["reach", "peg", "insert"])
@pytest.mark.parametrize("factor", ["table_error_m", "tool_error_m"])
def test_the_reported_height_is_off_either_way(task, factor):
    errors_m = set()
    with env_with(task, **{factor: 0.01}) as env:
        for seed in range(6):
            reported_m = env.reset(seed=seed)[0]["tool_position"]
            assert env.robot.start_min_m[2] - 1e-4 < reported_m[2] < env.robot.start_max_m[2] + 1e-4
            true_m = (
                env.cell.data.body("part").xpos if task == "insert" else env.cell.tool_position_m
            )
            errors_m.add(round(float(reported_m[2] - true_m[2]), 2))
    assert errors_m == {-0.01, 0.01}


def test_a_longer_peg_is_really_longer():
    with env_with("peg", tool_error_m=0.01) as env:
        env.reset(seed=0)
        below_flange_m = env.cell.flange.position_m[2] - env.cell.tool_position_m[2]
        assert below_flange_m == pytest.approx(0.19 + env.cell.errors.tool_m, abs=1e-4)


def test_an_object_of_another_size_is_drawn_and_grasped_at_that_size():
    blue_px, gaps_m = {}, {}
    with env_with("pick", object_size_error=0.25) as env:
        for seed in range(4):
            env.reset(seed=seed)
            cell, scale = env.cell, env.cell.errors.object_scale
            cell.data.joint("object").qpos = (0.5, 0, 0, 1, 0, 0, 0)
            cell.reset(np.array([0.5, 0, 0.02]), np.array([0.6, 0.2]))
            cell.set_gripper(-1)
            for _ in range(50):
                cell.advance(0.02)
            image = env.observe()[0]["wrist_image"].astype(int)
            blue_px[scale] = (image[..., 2] > 2 * image[..., 0] + 20).sum()
            gaps_m[scale] = 0.04 * (cell.opening + 1)
    assert gaps_m == pytest.approx({0.75: 0.03, 1.25: 0.05}, abs=0.001)
    assert blue_px[1.25] > 2 * blue_px[0.75]


def test_the_fingers_read_wrongly_for_the_policy_and_for_the_node():
    with env_with("pick", finger_error_m=0.004) as env:
        env.reset(seed=0)
        env.cell.grip.place(0.0)
        env.cell.set_gripper(1.0)  # or the policy would be told that the fingers are still closing
        gap_m = 0.04 + env.cell.errors.finger_gap_m
        assert abs(gap_m - 0.04) == pytest.approx(0.004)
        assert 0.04 * (env.observe()[0]["gripper_opening"][0] + 1) == pytest.approx(gap_m)
        assert 2 * DrivenArm(env.cell).joint_positions["panda_finger_joint1"] == pytest.approx(
            gap_m
        )


def test_a_factor_that_could_change_nothing_is_refused():
    with pytest.raises(InputError, match="object_size_error needs an object to pick"):
        env_with("peg", object_size_error=0.1)


@pytest.mark.parametrize(("slip_force_n", "slid_m"), [(24, 0.009), (1000, 0.0)])
def test_a_part_that_is_pressed_on_the_rim_slides_in_the_fingers(slip_force_n, slid_m):
    cell = Cell("insert", scene={"part_slip_force_n": slip_force_n})
    cell.reset(np.array([0.5, 0.025, 0.032]), np.array([0.5, 0.0]))
    for _ in range(60):
        cell.move_tool(np.array([0, 0, -0.01]), 0.02)
        cell.advance(0.02)
    assert cell.data.joint("slip").qpos[0] == pytest.approx(slid_m, abs=0.001)
    assert (cell.sensed_force_n()[2] == pytest.approx(24, abs=2)) == bool(slid_m)
