import os
import subprocess
import sys
from itertools import product

import gymnasium
import numpy as np
import pinocchio
import pytest
from gymnasium.utils.env_checker import check_env

from t2rd_core.errors import InputError
from t2rd_core.settings.resolve import resolve
from t2rd_sim import CELL_IDS
from t2rd_sim.arms import panda
from t2rd_sim.cell.cell import Cell
from t2rd_sim.factory import make_env

every_task = pytest.mark.parametrize("task", CELL_IDS)
both_tasks = pytest.mark.parametrize("task", ["reach", "peg"])  # the others have their own files
VARIATION = resolve({}).randomisation.model_dump()


def play(env, seed, choose, steps=50):
    results = [env.reset(seed=seed)]
    return results + [env.step(choose()) for _ in range(steps)]


def push(cell, velocity_m_s, seconds):
    limiter = cell.robot.limiter()
    for _ in range(round(seconds / 0.1)):
        cell.move_tool(limiter.step(np.array(velocity_m_s), cell.tool_position_m, 0.1), 0.1)
        cell.advance(0.1)


@every_task
@pytest.mark.parametrize("settings", [{}, {"proprio": True, "frames": 2, "variation": VARIATION}])
def test_passes_gymnasiums_checks(task, settings):
    with gymnasium.make(CELL_IDS[task], **settings) as env:
        check_env(env.unwrapped)


@every_task
def test_a_seed_repeats_exactly_with_or_without_a_paired_view(task):
    runs = []
    for paired in (False, True):
        with make_env(CELL_IDS[task], paired=paired, variation=VARIATION) as env:
            play(env, 99, env.action_space.sample, steps=3)
            env.action_space.seed(1)
            runs.append(play(env, 5, env.action_space.sample, steps=10))
    for first, second in zip(*runs, strict=True):
        np.testing.assert_equal(first[0], second[0])
        assert first[1:-1] == second[1:-1]


@both_tasks
def test_the_expert_always_succeeds_and_episodes_have_fifty_steps(task):
    with make_env(CELL_IDS[task], look="plain", image_size_px=16) as env:
        for seed in range(15):
            steps = play(env, seed, env.unwrapped.expert_action)[1:]
            assert steps[-1][4]["is_success"]
            assert [step[3] for step in steps] == [False] * 49 + [True]
            assert steps[-1][1] > steps[0][1] + 0.5


@both_tasks
def test_no_constant_action_succeeds_in_over_a_tenth_of_episodes(task):
    cell = Cell(task)
    downwards = (0.0,) if task == "reach" else (-0.1, -1.0)
    for action in product((0.0, 0.1, 0.15, 1.0), (-0.1, 0.0), downwards):
        rng, successes = np.random.default_rng(0), 0
        for _ in range(30):
            cell.start_episode(rng)
            push(cell, cell.robot.velocity_m_s(np.array(action[: 2 + (task == "peg")])), 5)
            successes += cell.succeeded()
        assert successes <= 3, action


def test_the_chain_matches_frankas_published_pose_and_our_urdf():
    cell = Cell("reach")
    model = pinocchio.buildModelFromXML(panda.urdf())
    data = model.createData()

    def flanges_m(joints_rad):
        cell.pose_joints(joints_rad)
        pinocchio.framesForwardKinematics(model, data, np.array(joints_rad))
        return cell.data.body("hand").xpos, data.oMf[model.getFrameId("panda_link8")].translation

    ready_rad = np.pi * np.array([0, -1 / 4, 0, -3 / 4, 0, 1 / 2, 1 / 4])
    assert flanges_m(ready_rad)[0] == pytest.approx([0.3069, 0.0, 0.5903], abs=1e-4)
    assert np.allclose(*flanges_m([0.3, 0.4, -0.5, -1.7, 0.6, 2.0, -0.7]))


def test_full_action_moves_at_the_top_speed_and_holds_the_height():
    with make_env(CELL_IDS["reach"], look="plain", proprio=True) as env:
        steps = play(env, 0, lambda: np.array([5.0, 0.0]), steps=7)
    positions_m = np.array([step[0]["tool_position"] for step in steps])
    assert np.diff(positions_m, axis=0)[-1] == pytest.approx([0.025, 0, 0], abs=1e-3)
    assert np.diff(positions_m, axis=0)[0, 0] < 0.01  # the acceleration limit
    assert positions_m[:, 2] == pytest.approx(0.03, abs=2e-3)


@pytest.mark.parametrize(("miss_m", "goes_in"), [(0.015, True), (0.04, False)])
def test_the_rim_stops_a_peg_that_misses_the_opening(miss_m, goes_in):
    cell = Cell("peg")
    cell.reset(np.array([0.55 + miss_m, 0.0, 0.1]), np.array([0.55, 0.0]))
    push(cell, (0, 0, -0.1), 2)
    assert cell.succeeded() == goes_in
    assert (cell.contact_force_n() > 10) != goes_in


@both_tasks
def test_near_starts_are_close_to_the_goal_and_touch_nothing(task):
    cell, rng = Cell(task), np.random.default_rng(0)
    for _ in range(50):
        cell.start_episode(rng)
        cell.move_near_goal(rng)
        cell.advance(0.02)
        assert np.abs(cell.offset_m).max() < {"reach": 0.151, "peg": 0.101}[task]
        assert cell.contact_force_n() == 0


def test_a_delay_postpones_the_motion():
    starts = []
    for delay_s in (0.0, 0.2):
        errors = {"variation": {"delay_s": delay_s}, "variation_at_bounds": True}
        with make_env(CELL_IDS["reach"], look="plain", **errors) as env:
            steps = play(env, 0, lambda: np.ones(2), steps=4)
        starts.append(next(n for n, step in enumerate(steps) if step[-1]["speed_m_s"] > 0))
    assert starts == [1, 3]


def test_an_id_from_a_file_never_causes_an_import():
    with pytest.raises(InputError, match="unknown environment"):
        make_env("colorsys:t2rd/Reach-v0")


def test_triton_loads_before_any_gl_library(tmp_path):
    (tmp_path / "triton.py").write_text("import sys; print('mujoco' in sys.modules)")
    command = [sys.executable, "-c", "import t2rd_sim.gl"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "False\n"


@pytest.mark.parametrize(
    ("backend", "remedy"), [("egl", "apt-get install libegl1"), ("glfw", "no display); unset")]
)
def test_missing_gl_gets_one_line_that_says_what_to_do(backend, remedy):
    no_driver = {"MUJOCO_GL": backend, "__EGL_VENDOR_LIBRARY_FILENAMES": os.devnull}
    no_driver |= {"DISPLAY": "", "WAYLAND_DISPLAY": "", "XDG_RUNTIME_DIR": os.devnull}
    command = [sys.executable, "-m", "t2rd_cli", "eval", "reach", "--episodes", "1"]
    done = subprocess.run(command, env=os.environ | no_driver, capture_output=True, text=True)
    assert done.returncode == 2
    assert remedy in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_the_peak_force_catches_a_blow_that_is_over_by_the_end_of_the_step():
    with make_env(CELL_IDS["peg"], look="plain", image_size_px=16) as env:
        env.reset(seed=0)
        cell, peaks_n, lasts_n = env.unwrapped.cell, [], []
        cell.reset(np.array([0.59, 0.0, 0.08]), np.array([0.55, 0.0]))
        for downwards in (-1, -1, -1, 1, 1, 1, 1, 1, 1):
            info = env.step(np.array([0, 0, downwards]))[4]
            peaks_n.append(info["peak_force_n"])
            lasts_n.append(cell.contact_force_n())
    assert all(np.greater_equal(peaks_n, lasts_n)) and peaks_n[-1] == 0
    assert any(peak_n > 30 and last_n == 0 for peak_n, last_n in zip(peaks_n, lasts_n, strict=True))
    assert info["error_m"] == pytest.approx(np.hypot(0.04, cell.offset_m[2] - 0.02), abs=2e-3)


@pytest.mark.parametrize(
    ("aside_m", "height_m", "cost"), [(0.05, 0.12, 0), (0.05, 0.08, 0.2), (0.0, 0.03, 0)]
)
def test_a_peg_pays_for_being_low_unless_it_is_lined_up(aside_m, height_m, cost):
    with make_env(CELL_IDS["peg"], look="plain", image_size_px=16, impact_cost=2) as env:
        env.reset(seed=0)
        env.unwrapped.cell.reset(np.array([0.5 + aside_m, 0, height_m]), np.array([0.5, 0]))
        assert env.step(np.zeros(3))[-1]["impact_cost"] == pytest.approx(cost, abs=0.02)


def test_near_starts_of_reach_put_the_disc_beyond_the_goal_area_but_in_view():
    keywords = {"look": "plain", "image_size_px": 16, "scene": {"camera_fov_deg": 42}}
    with make_env(CELL_IDS["reach"], near_start_share=1, **keywords) as env:
        cell, goals_m = env.unwrapped.cell, []
        for seed in range(30):
            env.reset(seed=seed)
            goals_m.append(cell.goal_position_m)
    least_m, most_m = cell.scene.goal_xy_m
    places_m = np.array(goals_m)[:, :2]
    assert ((places_m < least_m) | (places_m > most_m)).any(axis=1).sum() > 5
    assert np.abs(cell.robot.camera.pinhole.project(np.array(goals_m))).max() < 1
