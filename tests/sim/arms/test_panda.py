import numpy as np
import pytest
from own_arms import drawn_in_hand_m

from t2rd_core.errors import InputError
from t2rd_sim.cell.cell import Cell
from t2rd_sim.env import CellEnv
from t2rd_sim.meshes import FACES
from t2rd_sim.preview import plain_view


@pytest.mark.parametrize("drawing", [1, 2])
@pytest.mark.parametrize(
    ("task", "total_reward", "offset"),
    [
        ("reach", 2.72767, (0.29999, -0.81252, 0.30054)),
        ("peg", 0.93473, (0.29974, -0.81242, 0.32217)),
    ],
)
def test_a_seed_gives_the_episode_of_the_first_release(drawing, task, total_reward, offset):
    with CellEnv(task, "plain", image_size_px=16, labels=True, drawing=drawing) as env:
        env.reset(seed=3)
        steps = [env.step(np.array([0.6, -0.2, -0.3])[: 2 + (task == "peg")]) for _ in range(12)]
    assert steps[-1][4]["state"][:3] == pytest.approx(offset, abs=1e-4)
    assert sum(step[1] for step in steps) == pytest.approx(total_reward, abs=1e-4)


def test_the_panda_has_its_dark_parts_and_fingers_that_hold_the_peg():
    def dark_share(cell):
        return (plain_view(cell, 96).max(2) < 45).mean()

    assert dark_share(Cell("reach", drawing=1)) == 0 < dark_share(Cell("reach"))
    open_wide = {"gripper_joints": {"panda_finger_joint1": 0.04}}
    for task, scene, half_gap_m in (
        ("reach", {}, 0),
        ("peg", {}, 0.02),
        ("reach", open_wide, 0.04),
    ):
        cell = Cell(task, scene=scene)
        left_m, right_m = (drawn_in_hand_m(cell, f"finger_{side}") for side in ("left", "right"))
        inner_m = (left_m[:, 1].min(), -right_m[:, 1].max())
        assert inner_m == pytest.approx([half_gap_m] * 2, abs=1e-3)
        assert left_m[:, 2].max() == pytest.approx(0.1124, abs=1e-3)
    shown = cell.model.geom_dataid[(cell.model.geom_group == 0) & (cell.model.geom_dataid >= 0)]
    assert cell.model.mesh_facenum[np.unique(shown)].sum() < 1.15 * FACES
    with pytest.raises(InputError, match="drawing 3.*upgrade"):
        Cell("reach", drawing=3)
