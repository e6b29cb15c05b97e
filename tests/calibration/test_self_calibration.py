"""`Controller.calibrate` and `t2rd calibrate`, on benches whose truth is known."""

import json
import math

import numpy as np
import pytest
from desk import Desk
from dots import HEIGHT_PX, WIDTH_PX, DotBench, DotPolicy, camera_at, moved

import t2rd
from benchmarks.adapting.bags import write_bag
from t2rd.workflows import calibrate as workflow
from t2rd_cli.main import main
from t2rd_core.calibration.result import Calibration
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.settings.scene import load_scene


def apart(found, true):
    """In millimetres and degrees."""
    step = found.step_to(true)
    return 1000 * math.hypot(*step[:3]), math.degrees(math.hypot(*step[3:]))


def test_a_preset_alone_measures_the_bench_from_the_side_and_then_runs(tmp_path):
    policy = DotPolicy()
    camera = camera_at(policy.info.robot, -80, 50, turn_deg=(0, 0, 178))  # upside down, too
    bench = DotBench(policy, camera, "franka", tells_lens=False)
    bench.goal_m[2], bench.delay_ticks, bench.tool_m[2] = -0.02, 5, 0.1234
    for motion in ("enable", "home"):
        assert "table_height_m and tool_offset_m must be" in bench.do(motion).reason

    assert bench.do("calibrate") is None and bench.controller.state.startswith("disabled: calib")
    path_m, found = np.array(bench.path_m), bench.controller.calibration
    assert bench.moved_s < 50 and np.abs(np.diff(path_m, axis=0)).max() < 0.0625 * TICK_S
    assert path_m[:, 2].min() > path_m[0, 2] - 1e-4 and math.dist(*path_m[[0, -1]]) < 0.003
    assert apart(found.poses["image"], camera.pose) < (8, 1)
    assert found.fovs_deg["image"] == pytest.approx(52, abs=0.6)
    assert found.camera("image").delay_s == pytest.approx(0.1, abs=0.01)
    assert found.table_height_m == pytest.approx(-0.02, abs=0.003)
    assert found.details.tool_offset_m == pytest.approx((0, 0, 0.1234), abs=0.003)
    assert not found.details.joint_offsets_rad and not found.details.notes

    found.save(tmp_path / "cell.yaml")
    found.save(tmp_path / "cell.yaml")
    scene = load_scene(tmp_path / "cell.yaml")
    assert math.dist(scene.camera_position_m, camera.pose.position_m) < 0.008
    assert scene.table_height_m == found.table_height_m
    bench.restart(calibration=tmp_path / "cell.yaml", speed_scale=1)
    assert bench.do("home") is None and bench.do("enable").arrived
    assert math.dist(bench.path_m[-1], bench.goal_m + (0, 0, 0.03)) < 0.006


def test_a_wrist_camera_gives_its_mount_and_the_table():
    policy = DotPolicy("pick")
    bench = DotBench(policy, camera_at(policy.info.robot, 40, 30))
    bench.goal_m += (0.04, -0.1, 0.008)
    bench.wrist, bench.delay_ticks = moved(bench.wrist, (0.006, -0.004, 0.005), (2, -1, 3)), 3
    assert bench.do("calibrate") is None and bench.moved_s < 50
    found = bench.controller.calibration
    assert apart(found.poses["wrist_image"], bench.wrist.pose) < (1, 0.3)
    assert found.camera("wrist_image").delay_s == pytest.approx(0.06, abs=0.01)
    assert bench.controller.arm.table_height_m == pytest.approx(0.008, abs=0.001)
    assert found.details.tool_offset_m == policy.info.robot.tool_offset_m
    assert not found.details.joint_offsets_rad
    seen = bench.controller.perception.decide(bench.images(bench.flange), 0, np.zeros(3))
    wrist = bench.controller.robot.wrist_camera.pinhole
    assert seen.wrist_keypoints[0] == pytest.approx(
        wrist.project(bench.robot.start_position_m), abs=0.02
    )


def test_a_start_at_a_joints_limit_is_calibrated_and_the_tool_comes_straight_back():
    bench = DotBench(DotPolicy())
    bench.joints_rad = np.array([0.03, -0.33, 0.02, -3.03, 0.02, 2.7, 0.82])
    assert bench.do("calibrate") is None and bench.controller.calibration
    path_m = np.array(bench.path_m)
    assert path_m[:, 2].max() < 0.25 and math.dist(*path_m[[0, -1]]) < 0.03


def test_a_start_close_to_the_base_rises_although_the_elbow_may_fold_no_further():
    bench = DotBench(DotPolicy("pick"))
    bench.joints_rad = np.array([-0.081, -0.094, -0.083, -2.985, -0.032, 2.891, 0.651])
    assert bench.do("calibrate") is None
    assert np.array(bench.path_m)[:, 2].min() > bench.path_m[0][2] - 0.001


def test_an_arm_with_five_joints_gets_its_joint_zeros():
    policy = DotPolicy("pick", "so101")
    bench = DotBench(policy, camera_at(policy.info.robot, 50, 40), contact_lag_m=0.015)
    bench.zeros_rad = np.radians([0, 3, -2, 2.5, 0])
    assert bench.do("calibrate") is None and bench.moved_s < 50
    assert np.array(bench.path_m)[:, 2].min() > bench.path_m[0][2] - 0.001
    offsets_rad = bench.controller.calibration.details.joint_offsets_rad
    assert list(offsets_rad.values()) == pytest.approx(-bench.zeros_rad[1:4], abs=0.01)
    assert bench.do("home") is None
    assert math.dist(bench.path_m[-1], bench.robot.start_position_m) < 0.006


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [("covered", "finds the tool in only 0"), ("mirrored", "not mirrored"), ("bumped", "camera")],
)
def test_a_poor_result_is_refused_and_the_tool_comes_back(mishap, cause):
    bench = DotBench(DotPolicy())
    spoiled = {"covered": lambda image: 0 * image, "mirrored": np.fliplr}.get(mishap, np.array)
    bench.meddle, before = lambda images: {"image": spoiled(images["image"])}, bench.camera

    def bump(seconds):
        if mishap == "bumped" and seconds > 22:
            bench.camera = moved(before, (0, 0.04, 0))

    outcome = bench.do("calibrate", bump)
    assert outcome.name == "not_calibrated" and cause in outcome.reason
    assert (
        bench.controller.calibration is None
        and math.dist(bench.path_m[0], bench.path_m[-1]) < 0.003
    )


def test_calibrating_stops_for_a_lost_camera_and_on_request():
    bench = DotBench(DotPolicy())
    bench.meddle = lambda images: images if bench.ticks < 100 else {}
    assert bench.do("calibrate").name == "no_image"
    bench.restart(latch_faults=False)  # this one carries on after a gap
    bench.meddle = lambda images: {} if 150 < bench.ticks < 180 else images

    def interfere(seconds):
        if seconds > 2 and bench.controller.mode.value == "calibrating":
            with pytest.raises(t2rd.Refusal, match="calibrating"):
                bench.controller.enable(bench.ticks * TICK_S)
            bench.controller.disable()

    assert bench.do("calibrate", interfere).name == "disabled"
    assert bench.controller.calibration is None and bench.controller.supervisor.faults == 1
    with pytest.raises(t2rd.Refusal, match="needs an arm"):
        t2rd.Controller("reach").calibrate(0.0)


@pytest.mark.parametrize("output", ["twist", "pose"])
def test_every_output_tours_above_its_start_and_a_blocked_arm_stops(tmp_path, output):
    desk = Desk(tmp_path, output)  # its policy has no keypoints, so the shipped reach looks
    start_m, heights_m = desk.tool_m, []
    desk.controller.calibrate(desk.now_s, wait=True)
    while desk.controller.is_busy:
        desk.tick()
        heights_m.append(desk.tool_m[2])
    assert "finds the tool in only 0" in desk.controller.outcome.reason
    assert min(heights_m) > start_m[2] - 0.001 and max(heights_m) > start_m[2] + 0.15
    assert math.dist(desk.tool_m, start_m) < 0.004

    desk.controller.calibrate(desk.now_s, wait=True)
    desk.run(3.0)
    desk.is_blocked = True
    desk.run(3.0)
    assert desk.outcome in ("blocked", "lag")


def test_brief_hitches_far_apart_do_not_end_the_tour(tmp_path):
    desk = Desk(tmp_path)
    desk.controller.calibrate(desk.now_s, wait=True)
    for _ in range(4):
        desk.run(4.0)
        desk.is_blocked = True
        desk.run(0.16)
        desk.is_blocked = False
    desk.run(1.0)
    assert desk.controller.mode.value == "calibrating"
    assert len(desk.controller.supervisor.motion._zone.touched_m) > 2


def scene_of(camera, path):
    Calibration.from_dict(
        {
            "camera_position_m": camera.pose.position_m.tolist(),
            "camera_orientation_xyzw": camera.pose.orientation_xyzw.tolist(),
            "camera_fov_deg": camera.fov_deg,
        },
        "a scene",
    ).save(path)
    return path


@pytest.mark.parametrize(("shift_m", "outcome"), [(0.03, "arrived"), (0.12, "camera_moved")])
def test_a_small_bump_is_followed_and_a_large_one_stops_the_run(tmp_path, shift_m, outcome):
    policy = DotPolicy()
    camera = camera_at(policy.info.robot, 60, 40)
    bench = DotBench(policy, camera, calibration=scene_of(camera, tmp_path / "cell.yaml"))

    def bump(seconds):
        bench.camera = moved(camera, camera.pose.rotation[:, 0] * shift_m * (seconds > 1.5))

    result = bench.do("enable", bump)
    assert result.name == outcome
    if result.arrived:
        assert result.figures["seen_tool_error_m"] < 0.011
        assert math.dist(bench.path_m[-1][:2], bench.goal_m[:2]) < 0.005


def test_a_tip_that_alone_is_seen_aside_is_no_bump(tmp_path):
    policy = DotPolicy()
    camera = camera_at(policy.info.robot, 60, 40)
    bench = DotBench(policy, camera, calibration=scene_of(camera, tmp_path / "cell.yaml"))
    aim, bench.tool_m[1] = bench.controller.perception.aim, 0.025
    assert bench.do("enable").figures["seen_tool_error_m"] > 0.015
    assert bench.controller.perception.aim is aim


@pytest.mark.parametrize(("true_m", "taken_m"), [(0.003, 0.0), (0.016, 0.008)])
def test_a_stated_table_stands_unless_the_disc_contradicts_it(true_m, taken_m):
    policy = DotPolicy()
    bench = DotBench(policy, camera_at(policy.info.robot, 30, 30), table_height_m=0.0)
    bench.goal_m[2] = true_m
    assert bench.do("calibrate") is None
    assert bench.controller.arm.table_height_m == pytest.approx(taken_m, abs=taken_m / 5)


@pytest.mark.parametrize("bearing_deg", [-45, 35, 90])
def test_a_camera_round_the_table_is_caught_before_the_arm_moves(bearing_deg):
    policy = DotPolicy()
    fov_deg = policy.info.robot.camera.fov_deg
    bench = DotBench(policy, camera_at(policy.info.robot, bearing_deg, 40, (0, 0, 0), fov_deg))
    assert bench.do("enable").name == "camera_moved" and np.ptp(bench.path_m, axis=0).max() == 0


def test_homing_gets_home_and_reports_a_wrong_camera():
    policy = DotPolicy()
    bench = DotBench(policy, moved(policy.info.robot.camera.pinhole, (0, 0.15, 0)))
    bench.joints_rad[0] += 0.15
    assert bench.do("home").name == "camera_moved"
    assert math.dist(bench.path_m[-1], bench.robot.start_position_m) < 0.005
    bench.camera = bench.robot.camera.pinhole
    assert "while homing" in bench.do("enable").reason
    assert bench.do("home") is None


def test_a_policy_of_one_view_takes_a_camera_nearby_and_no_other(tmp_path):
    policy = DotPolicy(takes_cameras=False)
    trained = policy.info.robot.camera.pinhole
    near = moved(camera_at(policy.info.robot, 0, 42), (0.05, 0.06, 0), (0, 2, 8))
    bench = DotBench(policy, near, calibration=scene_of(near, tmp_path / "near.yaml"))
    seen = bench.controller.perception.decide(bench.images(bench.flange), 0.0)
    assert seen.keypoints[0] == pytest.approx(
        trained.project(bench.robot.start_position_m), abs=0.05
    )
    far = scene_of(camera_at(policy.info.robot, 45, 42), tmp_path / "far.yaml")
    with pytest.raises(t2rd.InputError, match="degrees from the one place.*--scene"):
        bench.restart(calibration=far)


@pytest.mark.parametrize(
    ("mix_up", "hint"),
    [
        (lambda a, b: (b, a), "look swapped"),
        (lambda a, b: (a[::-1, ::-1], b), "fixed camera's image looks upside down"),
        (lambda a, b: (a, 0 * b), "check the wrist camera"),
    ],
)
def test_a_mix_up_of_the_cameras_is_named(mix_up, hint):
    bench = DotBench(DotPolicy("pick"), max_wait_s=2)
    bench.meddle = lambda images: dict(zip(images, mix_up(*images.values()), strict=True))
    outcome = bench.do("enable")
    assert outcome.name == "tool_lost" and hint in outcome.reason


def test_the_command_calibrates_from_photographs_in_a_bag(tmp_path, monkeypatch, capsys):
    policy, rng, frames = DotPolicy(), np.random.default_rng(0), []
    bench = DotBench(policy, camera_at(policy.info.robot, 70, 35))
    for index in range(14):
        policy.cell.place_tool(rng.uniform((0.35, -0.15, 0.05), (0.6, 0.15, 0.2)))
        bench.joints_rad = policy.cell.joint_positions_rad
        frames.append((5.0 * index, bench.joints_rad, bench.images(bench.flange)["image"]))
    lens, out = Lens.ideal(WIDTH_PX, HEIGHT_PX, 52), tmp_path / "cell.yaml"
    write_bag(tmp_path / "bag", frames, bench.robot.joint_names, lens)
    write_bag(tmp_path / "short", frames[:3], bench.robot.joint_names, lens)
    write_bag(tmp_path / "other", frames[:3], list("abcdefg"), lens)
    monkeypatch.setattr(workflow, "Policy", lambda *_: policy)

    for bag, flags, status, said in (
        ("short", [], 1, "3 different poses"),
        ("other", [], 2, "the bag's joints are a, b"),
        ("bag", ["--home"], 2, "--home is for the running node"),
    ):
        assert main(["calibrate", str(tmp_path / bag), "--out", str(out), *flags]) == status
        assert said in capsys.readouterr().err and not out.exists()
    assert main(["calibrate", str(tmp_path / "bag"), "--out", str(out), "--json"]) == 0
    report, found = json.loads(capsys.readouterr().out), Calibration.load(out)
    assert apart(found.poses["image"], bench.camera.pose) < (3, 0.3)
    assert abs(report["table_height_m"]) < 0.003 and found.camera("image").delay_s == 0

    out.write_text("my: notes")
    assert main(["calibrate", str(tmp_path / "bag"), "--out", str(out)]) == 2
    assert out.read_text() == "my: notes"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("table_height_m: 0", "is no calibration"),
        ("{pose}calibration: {{joint_offsets_rad: {{elbow: 0.01}}}}", "another arm"),
        ("{pose}calibration: {{joint_offsets_rad: {{panda_joint2: 3}}}}", "joint_offsets_rad"),
        (
            "{pose}calibration: {{cameras: {{image: {{lens: {{width_px: 64, height_px: 48, "
            "focal_px: [0, 0], centre_px: [32, 24]}}}}}}}}",
            "impossible",
        ),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, text, cause):
    pose = "camera_position_m: [1.05, 0, 0.55]\ncamera_orientation_xyzw: [0.64, 0.64, -0.3, -0.3]\n"
    (tmp_path / "cell.yaml").write_text(text.format(pose=pose))
    with pytest.raises(t2rd.InputError, match=cause):
        t2rd.Controller("reach", "franka", calibration=tmp_path / "cell.yaml")
