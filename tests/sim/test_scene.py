import numpy as np
import pytest
import yaml

from t2rd_core.errors import InputError
from t2rd_core.settings.resolve import resolve
from t2rd_core.settings.scene import Scene, load_scene
from t2rd_sim import CELL_IDS
from t2rd_sim.cell.cell import Cell
from t2rd_sim.factory import make_env
from t2rd_sim.preview import goal_width_px, view_warnings
from t2rd_sim.randomisation.textures import random_texture

CAMERAS = {
    "usual": {},
    "aside": {"camera_position_m": [0.6, 0.7, 0.6], "table_height_m": 0.1},
    "overhead": {"camera_position_m": [0.55, 0, 1.0], "camera_looks_at_m": [0.55, 0, 0]},
    "wrist": {"camera_on_wrist": True},
}


def test_a_file_as_typed_is_the_clean_one(tmp_path):
    typed = tmp_path / "typed.yaml"
    text = 'table-height-m: "-5e-2"\r\ngoal_rgb: 0, 0, 255\r\npeg_rgb: "#ff0000"  # rot\r\n'
    typed.write_bytes(text.encode("utf-16"))
    clean = Scene(table_height_m=-0.05, goal_rgb=(0, 0, 1), peg_rgb=(1, 0, 0))
    assert load_scene(typed) == clean
    typed.write_text(clean.to_yaml())
    assert load_scene(typed) == clean and "format_version: 1\n" in typed.read_text()


def test_a_calibration_beside_the_scene_gives_the_field_of_view_and_is_not_needed_again(tmp_path):
    calibration = {
        "image_width": 640,
        "image_height": 480,
        "camera_matrix": {"data": [240, 0, 319.5, 0, 240, 239.5, 0, 0, 1]},
        "distortion_coefficients": {"data": [0] * 5},
    }
    (tmp_path / "ost.yaml").write_text(yaml.safe_dump(calibration))
    (tmp_path / "scene.yaml").write_text("camera_calibration: ost.yaml")
    assert resolve({"scene": str(tmp_path / "scene.yaml")}).scene == {"camera_fov_deg": 90.0}
    (tmp_path / "ost.yaml").write_text("image_width: 640")
    with pytest.raises(InputError, match="has no camera_matrix"):
        load_scene(tmp_path / "scene.yaml")


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ({"table_hieght_m": 0}, "did you mean table_height_m"),
        (yaml.safe_load("goal_rgb: #2040e0"), "starts a comment"),
        ({"disc_radius_m": 35}, "disc_radius_m is 35"),
        ({"workspace_max_xy_m": [0.2, 0.3]}, "must exceed"),
        ({"goal_max_xy_m": [0.9, 0.2]}, "inside the workspace"),
        ({"peg_radius_m": 0.05}, "does not fit"),
        ({"camera_looks_at_m": [0.5, 0, 0]}, "needs camera_position_m"),
        ({"camera_position_m": [1, 0, 0.5], "table_height_m": 0.75}, "above table_height_m"),
        ({"workspace_max_xy_m": [1.2, 0.26]}, "franka_panda cannot reach"),
    ],
)
def test_an_impossible_scene_is_refused_by_name(scene, message):
    with pytest.raises(InputError, match=message):
        Cell("peg", scene=scene)


@pytest.mark.parametrize("camera", CAMERAS)
def test_the_goal_is_drawn_in_its_colour_where_its_keypoint_is(camera):
    scene = CAMERAS[camera] | {"goal_rgb": [0, 0, 1], "disc_radius_m": 0.02}
    errors = {"variation": {"camera_tilt_deg": 4, "camera_shift_m": 0.01}}
    with make_env(
        CELL_IDS["reach"], look="plain", labels=True, image_size_px=96, scene=scene, **errors
    ) as env:
        env.reset(seed=1)
        env.unwrapped.cell.reset(np.array([0.4, -0.05, 0.03]), np.array([0.58, 0.08]))
        image, *_, info = env.step(np.zeros(2))
    rows, columns = np.nonzero(image[..., 2].astype(int) - image[..., 0] > 100)
    seen = (np.array([columns.mean(), rows.mean()]) + 0.5) / 48 - 1
    assert seen == pytest.approx(info["keypoints"][3], abs=0.02)
    assert image.max(axis=2).min() > 20  # no void shows


def test_a_wrist_camera_sees_the_tool_still_and_the_goal_move():
    with make_env(CELL_IDS["peg"], look="plain", labels=True, scene=CAMERAS["wrist"]) as env:
        before = env.reset(seed=0)[1]["keypoints"]
        after = [env.step(np.array([1.0, 0, 0]))[4]["keypoints"] for _ in range(4)][-1]
    assert after[:3] == pytest.approx(before[:3], abs=1e-4)
    assert (after[3:, 1] > before[3:, 1] + 0.1).all()


def test_the_expert_fits_a_smaller_peg_into_a_smaller_box_elsewhere():
    scene = {"peg_radius_m": 0.008, "box_opening_m": 0.03, "box_height_m": 0.03}
    scene |= {"workspace_min_xy_m": [0.3, 0.1], "workspace_max_xy_m": [0.55, 0.4]}
    with make_env(CELL_IDS["peg"], look="plain", image_size_px=16, scene=scene) as env:
        env.reset(seed=0)
        assert [env.step(env.unwrapped.expert_action()) for _ in range(50)][-1][4]["is_success"]
        assert env.unwrapped.cell.goal_position_m[1] > 0.1


def test_look_alike_patches_follow_the_goals_colour():
    def blueness(goal_rgb):
        rng = np.random.default_rng(0)
        return np.mean([random_texture(rng, goal_rgb) for _ in range(40)], axis=(0, 1, 2))[2]

    assert blueness((0, 0, 1)) > blueness((1, 0, 0)) + 5


def test_warnings_tell_of_a_goal_out_of_view_or_too_small():
    for task, camera in (("reach", "usual"), ("peg", "usual"), ("peg", "wrist")):
        assert view_warnings(Cell(task, scene=CAMERAS[camera]), 48) == []
    (narrow, *_) = view_warnings(Cell("reach", scene={"camera_fov_deg": 30}), 48)
    assert "leaves the view at (0.65, -0.20) m, (0.65, 0.20) m" in narrow
    backwards = {"camera_position_m": [1, 0, 0.5], "camera_looks_at_m": [2, 0, 0.9]}
    assert "faces away" in view_warnings(Cell("reach", scene=backwards), 48)[0]
    overhead = Cell("reach", scene=CAMERAS["overhead"] | {"camera_fov_deg": 90})
    assert goal_width_px(overhead, 48) == pytest.approx(0.07 / 2 * 48)
    assert "only 1.6 px wide" in view_warnings(overhead, 48)[0]


def test_a_file_with_nothing_in_it_is_refused_and_a_version_may_be_quoted(tmp_path):
    (file := tmp_path / "scene.yaml").write_text("# to do\n")
    with pytest.raises(InputError, match="is empty"):
        load_scene(file)
    file.write_text('format_version: "1"\n')
    assert load_scene(file) == Scene()


def test_a_key_of_another_task_is_reported():
    scene = Scene(part_mesh="a.stl", object_mesh="b.stl", yaw_range_deg=10, table_height_m=0.1)
    idle = {task: scene.idle_warnings(task) for task in ("pick", "insert", "own.py")}
    assert [line.split()[0] for line in idle["pick"] + idle["insert"]] == [
        "part_mesh",
        "object_mesh",
    ]
    assert not idle["own.py"] and not load_scene({}, "so101").idle_warnings("reach", "so101")
