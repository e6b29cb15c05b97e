import shutil

import numpy as np
import pytest
from own_arms import BLUE, JOINTS, edit, write_mjcf, write_urdf

from t2rd_core.arms.settings import kinematics_of, load_arm
from t2rd_core.control.arm_setup import check_link_lengths
from t2rd_core.errors import InputError
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_sim import CELL_IDS
from t2rd_sim.cell.cell import Cell
from t2rd_sim.factory import make_env
from t2rd_sim.preview import plain_view


@pytest.fixture
def urdf(tmp_path):
    return write_urdf(tmp_path)


def cell_of(path, task="reach", frame="tool0", **scene):
    return Cell(task, str(path), frame, scene=scene)


def arm_colours(cell):
    materials = map(cell.model.material, range(cell.model.nmat))
    return {tuple(m.rgba[:3].astype(float).round(1)) for m in materials if m.name.startswith("arm")}


@pytest.mark.parametrize("kind", ["urdf", "mjcf"])
def test_the_simulated_chain_and_its_description_match_the_nodes_on_the_users_urdf(urdf, kind):
    cell = cell_of(urdf if kind == "urdf" else write_mjcf(urdf.parent))
    theirs = Kinematics(urdf.read_text(), JOINTS, "link0", "tool0", (0, 0, 0))
    ours = Kinematics(cell.arm.urdf(), JOINTS, cell.arm.base_frame, "tool0", (0, 0, 0))
    assert cell.robot.joint_names == JOINTS
    for joints_rad in np.random.default_rng(0).uniform(-2, 2, (5, 6)):
        cell.pose_joints(joints_rad)
        truth = theirs.tool_pose(joints_rad)
        assert np.abs(truth.step_to(cell.flange)).max() < 1e-6
        assert np.abs(truth.step_to(ours.tool_pose(joints_rad))).max() < 1e-6


@pytest.mark.parametrize(("task", "table_height_m"), [("reach", 0.0), ("peg", -0.1)])
def test_the_expert_succeeds_with_the_tool_pointing_down(urdf, task, table_height_m):
    own = {"robot": str(urdf), "tool_frame": "tool0", "scene": {"table_height_m": table_height_m}}
    with make_env(CELL_IDS[task], look="plain", image_size_px=16, **own) as env:
        cell = env.unwrapped.cell
        for seed in range(2):
            env.reset(seed=seed)
            assert [env.step(env.unwrapped.expert_action()) for _ in range(40)][-1][4]["is_success"]
    assert cell.flange.rotation[2, 2] == pytest.approx(-1, abs=1e-3)
    assert cell.robot.fingertips_m == pytest.approx((0, 0, 0.08))
    node = kinematics_of(arm := load_arm("sim", cell.robot), cell.arm.urdf())
    in_base_m = node.tool_pose(cell.joint_positions_rad).position_m
    assert in_base_m - arm.table_origin_m == pytest.approx(cell.tool_position_m, abs=1e-5)


def test_five_joints_are_enough(urdf):
    edit(urdf, ('name="wrist_2" type="revolute"', 'name="wrist_2" type="fixed"'))
    cell = cell_of(urdf)
    cell.reset(np.array([0.65, 0.2, 0.03]), np.zeros(2))
    assert cell.tool_position_m == pytest.approx([0.65, 0.2, 0.03], abs=1e-4)
    assert len(load_arm("sim", cell.robot).joint_names) == 5


def test_a_tool_frame_whose_x_points_out_gives_the_same_tool(urdf):
    usual = cell_of(urdf)
    edit(urdf, ('xyz="0 0 0.04" rpy="0 0 0.5"', 'xyz="0 0 0.04" rpy="0 -1.5707963 0"'))
    edit(urdf, ('<parent link="tool0"/>', '<parent link="link6"/>'))
    turned = cell_of(urdf, "peg")
    assert turned.flange.rotation[2, 0] == pytest.approx(-1, abs=1e-3)
    assert turned.robot.tool_offset_m == pytest.approx((0.04 + 0.0866, 0, 0), abs=1e-4)
    assert usual.robot.tool_offset_m == pytest.approx((0, 0, 0.08))


def test_a_dae_keeps_its_colour_and_unit_wherever_its_package_has_gone(urdf, tmp_path, monkeypatch):
    package = urdf.parents[1].rename(tmp_path / "renamed-main")
    cell = cell_of(package / "urdf/six.urdf")
    assert BLUE in arm_colours(cell) and len(cell.notices) == 1
    assert cell.model.geom_rbound.max() < 0.3

    shutil.copytree(package, tmp_path / "install/share/six_description")
    (tmp_path / "a/b/c").mkdir(parents=True)
    alone = shutil.copy(package / "urdf/six.urdf", tmp_path / "a/b/c")
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path}/other:{tmp_path}/install")
    assert BLUE in arm_colours(cell_of(alone))


def test_what_cannot_be_drawn_falls_back_with_a_notice(urdf):
    meshes = urdf.parents[1] / "meshes"
    (meshes / "link 1.dae").unlink()
    (meshes / "link 2.dae").write_text("version https://git-lfs.github.com/spec/v1")
    for suffix in ("dae", "stl"):
        (meshes / f"link 3.{suffix}").unlink()
    first, second, third, _ = (cell := cell_of(urdf)).notices
    assert "cannot find package://" in first and "drawing its collision shape" in first
    assert "2.dae is a Git LFS pointer" in second and "drawing its collision shape" in second
    assert "leaving that shape out" in third
    assert cell.model.nmesh == 6  # five links, and the fingers
    assert "lost.stl" in cell_of(write_mjcf(urdf.parent)).notices[0]


def test_drawing_1_is_drawn_as_drawing_2_with_one_warning(urdf, caplog):
    urdf = urdf.rename(urdf.with_name("asked_for_in_drawing_1.urdf"))
    old = [Cell(task, str(urdf), "tool0", drawing=1) for task in ("reach", "peg")]
    assert np.array_equal(plain_view(old[1], 48), plain_view(cell_of(urdf, "peg"), 48))
    (warning,) = caplog.messages
    assert f"{urdf.name} is drawn as in drawing 2" in warning

    old[0].arm.save(kept := urdf.with_name("kept.npz"))
    urdf.unlink()
    assert Cell("reach", str(kept), "tool0", drawing=1).robot == old[0].robot


@pytest.mark.parametrize(
    ("frame", "old", "new", "message"),
    [
        ("tool_0", "", "", "no frame 'tool_0'; did you mean tool0"),
        (None, "", "", "--tool-frame.*tool0"),
        ("link3", "", "", "3 joints move link3"),
        ("finger-1", "", "", "mimic joint slide-1"),
        ("tool0", "<ros2_control", '<xacro:arg name="a"/><ros2_control', "`xacro six.urdf > "),
        ("tool0", "0 0 0.45", "0 0 ${upper}", "is a xacro file"),
        ("tool0", '<parent link="link2"/>', '<parent link="nowhere"/>', "nowhere.*check_urdf"),
        ("tool0", "0 0 0.45", "0 0", "not a valid URDF"),
        ("tool0", "</robot>", "", "is not XML"),
    ],
)
def test_a_bad_description_gets_its_remedy(urdf, frame, old, new, message):
    edit(urdf, (old, new))
    with pytest.raises(InputError, match=message):
        cell_of(urdf, frame=frame)


def test_an_unreachable_workspace_is_answered_with_one_that_works(urdf):
    edit(urdf, ('"0 0 0.45"', '"0 0 0.3"'))
    with pytest.raises(InputError, match=r"cannot reach \(0.71, -0.26\) m.*say to") as error:
        cell_of(urdf)
    low, high = str(error.value).partition("say to ")[2].split(" and ")
    assert cell_of(urdf, workspace_min_xy_m=low, workspace_max_xy_m=high).robot.arm == "six"


def test_start_joints_choose_among_the_arms_postures(urdf):
    found_rad = np.array(cell_of(urdf).robot.start_joint_positions_rad)
    desired_rad = (found_rad + (0.05, 0.1, 0, -0.1, 0, 1.0)).round(1)
    chosen = cell_of(urdf, start_joints_rad=desired_rad.tolist()).robot
    assert chosen.start_joint_positions_rad == pytest.approx(desired_rad, abs=0.2)
    with pytest.raises(InputError, match="radians for each of pan, lift"):
        cell_of(urdf, start_joints_rad=[0, 45, 90, 45, 0, 0])


def test_the_node_knows_the_trained_arm_by_its_joints_frames_and_lengths(urdf):
    robot = cell_of(urdf).robot
    with pytest.raises(InputError, match="joint_names is pan, lift.*allow_other_arm"):
        load_arm("ur", robot, {"table_height_m": 0, "tool_offset_m": (0, 0, 0)})
    arm = load_arm("sim", robot, {"name": "mine"})
    check_link_lengths(arm, robot, kinematics_of(arm, urdf.read_text()))
    longer = urdf.read_text().replace('"0 0 0.45"', '"0 0 0.6"')
    with pytest.raises(InputError, match="not the six that the policy was trained with"):
        check_link_lengths(arm, robot, kinematics_of(arm, longer))
