"""The shipped policies on benches that are built wrongly: true outcomes and gentle contact."""

import numpy as np
import onnx
import pytest

from benchmarks.mishaps.cases import FINGER, Mishap, Staged, is_carrying, is_low, stage
from t2rd_core.control.held_part import HeldPart
from t2rd_core.motion.tracking import TrackingMonitor
from t2rd_core.runtime.policy import Policy
from t2rd_sim.as_node import NodeBench, Setup, run_episode_as_node
from t2rd_sim.factory import rebuild_env


def play(name, seed=0, **setup):
    episode = stage(name, seed, "plain", **setup).play()
    assert episode.success or episode.outcome != "arrived"
    assert episode.peak_force_n < (40 if setup.get("has_sensor") else 80)
    assert episode.final_force_n < 5
    return episode


@pytest.mark.parametrize(("task", "speed_scale"), [("insert", 1), ("pick", 0.25)])
def test_a_tool_that_slows_down_on_its_way_has_struck_nothing(task, speed_scale):
    episode = play(task, speed_scale=speed_scale)
    assert episode.outcome == "arrived" and "struck" not in episode.reason


@pytest.mark.parametrize("has_sensor", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "insert, chip at the rim, rigid",
        "insert, chip 10 mm down, rigid",
        "peg, lid",
        "homing, blocked ahead",
        "homing, blocked below",
    ],
)
def test_a_blocked_tool_tries_three_times_gently(name, has_sensor):
    episode = play(name, has_sensor=has_sensor)
    assert episode.outcome == "blocked" and "3 times" in episode.reason


def test_a_part_that_stands_in_the_hole_ends_the_run_gently():
    """The fixed camera may take that part for the held one, which looks like a moved camera."""
    assert play("insert, occupied, rigid").outcome in ("blocked", "camera_moved")


@pytest.mark.parametrize("output", ["twist", "pose"])
def test_no_output_is_left_pressing(output):
    assert play("insert, chip 17 mm down, rigid", output=output).outcome == "blocked"


@pytest.mark.parametrize("output", ["trajectory", "twist"])
def test_a_run_that_is_stopped_while_it_presses_lets_go(output):
    def disable(bench):
        bench.controller.disable()

    def is_pressing(bench):
        return bench.cell.contact_force_n() > 8

    bench = stage("insert, chip at the rim, rigid", 0, "plain", output=output)
    cycle = bench.cycle
    bench.cycle = lambda: (is_pressing(bench) and disable(bench), cycle())
    episode = bench.play()
    assert episode.outcome == "disabled" and episode.final_force_n < 5 < episode.peak_force_n


@pytest.mark.parametrize("seed", [0, 1])
def test_a_part_is_seated_and_confirmed_on_a_table_that_is_a_centimetre_low(seed):
    assert play("insert, table -10 mm", seed).outcome == "arrived"


def test_a_policy_that_goes_on_sinking_is_braked_above_the_bottom_of_the_hole():
    bench = Staged(Mishap("insert"), 0, Setup(), "plain")
    decide = bench.controller.perception.decide

    def sinking(*inputs, **others):
        decision = decide(*inputs, **others)
        if bench.cell.tool_position_m[2] < 0.025:
            decision.velocity_m_s[2] = -0.05
        return decision

    bench.controller.perception.decide = sinking
    episode = bench.play()
    assert episode.outcome == "arrived" and episode.peak_force_n == 0
    assert 0.004 < bench.cell.tool_position_m[2] < 0.012


@pytest.mark.parametrize("name", ["insert, table -25 mm", "insert, tool -25 mm"])
def test_a_part_that_never_reaches_its_hole_has_not_arrived(name):
    episode = play(name)
    assert episode.outcome == "blocked" and episode.peak_force_n == 0


@pytest.mark.parametrize("name", ["insert, chip 15 mm down", "insert, chip 10 mm down"])
def test_the_wrist_camera_sees_a_part_slide_where_the_joints_show_nothing(name, monkeypatch):
    """As on an arm that does not give way at all."""
    monkeypatch.setattr(TrackingMonitor, "is_held_back", lambda *_: False)
    monkeypatch.setattr(TrackingMonitor, "sinks_unevenly", lambda *_: False)
    assert play(name).outcome == "slipped"


def test_an_insertion_that_was_stopped_goes_on_but_one_that_was_not_seen_is_not_claimed():
    def disable(bench):
        bench.controller.disable()

    def is_inside(bench):
        return is_low(bench) and bench.cell.tool_position_m[2] < 0.025

    bench = Staged(Mishap("insert", when=is_inside, happens=disable), 0, Setup(), "plain")
    assert [bench.run().outcome for _ in range(2)] == ["disabled", "arrived"]
    assert bench.controller.outcome.figures["seen_depth_m"] == pytest.approx(0.021, abs=0.002)
    assert HeldPart(bench.robot).depth_m is None


def test_a_part_high_above_a_fixture_that_is_out_of_view_may_be_a_new_one():
    robot = Policy("insert", "cpu").info.robot
    corners = np.array([(0, 0), (1, 1), (-1, 1), (-1, -1), (1, -1)])
    guessed = np.vstack([0.15 * corners, 1.2 * corners])  # as if the fixture filled the image
    part = HeldPart(robot)
    part.note(np.zeros((96, 96, 3), np.uint8), guessed, 0.1, 0.0)
    assert part.depth_m > 0
    part.has_slid = True
    part.begin()
    assert part.depth_m is None and not part.has_slid


def test_a_part_that_the_policy_leaves_too_high_in_its_hole_is_seated(monkeypatch):
    def timid(policy, image, tool_m=None, **inputs):
        answer = observe(policy, image, tool_m, **inputs)
        if tool_m is not None and tool_m[2] < 0.017:  # 13 mm into the hole
            answer.action[2] = 0
        return answer

    observe = Policy.observe
    monkeypatch.setattr(Policy, "observe", timid)
    episode = play("insert")
    assert episode.outcome == "arrived" and "struck" not in episode.reason


def test_a_part_is_not_seated_blindly(monkeypatch):
    def blinded(policy, image, tool_m=None, **inputs):
        answer = observe(policy, image, tool_m, **inputs)
        if tool_m is not None and (heights_m or tool_m[2] < 0.017):
            heights_m.append(tool_m[2])
            answer.confidence[1] = 0
        return answer

    observe, heights_m = Policy.observe, []
    monkeypatch.setattr(Policy, "observe", blinded)
    assert play("insert").outcome == "goal_lost"
    assert heights_m[2] - min(heights_m) < 0.0005


def test_a_run_that_struck_something_says_so_although_it_arrived():
    def put_lid(bench):
        bench.put("lid", bench.cell.goal_position_m + (0, 0, 0.062))

    bench = Staged(Mishap("peg", happens=put_lid), 0, Setup(), "plain")
    cycle, touched = bench.cycle, []

    def remove_lid_after_a_touch():
        cycle()
        if bench.cell.contact_force_n() > 5:
            touched.append(bench.now_s)
        if touched and bench.now_s > touched[0] + 0.5:
            bench.put("lid", np.array([0, 0, -3.0]))

    bench.cycle = remove_lid_after_a_touch
    episode = bench.run()
    assert (episode.outcome, episode.success) == ("arrived", True)
    assert "struck something once" in episode.reason
    assert bench.controller.outcome.figures["contacts"] == 1


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("insert, sensor at zero", "blocked", "force reading did not change"),
        ("insert, sensor has z late", "blocked", "it met"),
        ("insert, sensor sticks", "stale_wrench", "stuck"),
        ("insert, sensor loses z", "stale_wrench", "no number for z"),
        ("pick, a second cube in the bowl", "arrived", "placed"),
        ("pick, a pile in the bowl", "blocked", "empty it"),
        ("pick, cube beside the bowl", "stalled", "from the goal's centre"),
        ("pick, no cube", "object_lost", "though it sees the goal"),
        ("pick, cube of 35 mm", "arrived", "placed"),
        ("pick, cube of 43 mm", "arrived", "placed"),
        ("pick, fingers read -8 mm", "arrived", "placed"),
    ],
)
def test_the_outcome_names_the_cause(name, outcome, words):
    episode = play(name)
    assert episode.outcome == outcome and words in episode.reason


def test_a_pile_that_no_joint_feels_is_seen_by_the_cube_that_slides(monkeypatch):
    for sign in ("is_held_back", "sinks_unevenly"):
        monkeypatch.setattr(TrackingMonitor, sign, lambda *_: False)
    bench = stage("pick, a pile in the bowl", 0, "plain")
    friction = bench.cell.model.geom_friction
    usual, friction[:, 0] = friction.copy(), 0.1
    try:
        episode = bench.play()
    finally:  # the cell serves other tests too
        friction[:] = usual
    assert episode.outcome == "blocked" and "empty it" in episode.reason
    assert episode.peak_force_n < 15


def test_a_second_pick_does_not_claim_the_first_ones_cube():
    bench = stage("pick", 0, "plain")
    assert [bench.run().outcome for _ in range(2)] == ["arrived", "object_lost"]


def test_wrong_finger_readings_do_not_open_the_hand():
    bench = stage("pick, wrong finger readings", 0, "plain")
    assert bench.run().outcome == "arrived" and bench.controller.outcome.figures["grasps"] == 1


def test_a_pick_that_is_stopped_in_mid_carry_is_finished_by_the_next_run():
    mishap = Mishap("pick", when=is_carrying, happens=lambda bench: bench.controller.disable())
    bench = Staged(mishap, 0, Setup(), "plain")
    assert [bench.run().outcome for _ in range(2)] == ["disabled", "arrived"]


def test_a_gripper_that_reports_only_while_it_moves_can_pick():
    """As xarm_ros2's driver does after its first goal."""

    def while_moving(bench, joints):
        is_moving = abs(bench.cell.data.joint("gripper").qvel[0]) > 0.001
        has_first_goal = 0 < bench.run_s < 0.1
        bench.silent_s = 0 if is_moving or has_first_goal else getattr(bench, "silent_s", 1) + 0.02
        return joints if bench.silent_s < 0.1 else joints | {FINGER: np.nan}

    outcomes = [
        Staged(Mishap("pick", joints=while_moving), 0, Setup(keys), "plain").run().outcome
        for keys in ({}, {"gripper_reports_at_rest": False})
    ]
    assert outcomes == ["stale_gripper", "arrived"]


def test_a_file_from_before_offset_confidence_names_both_possibilities(tmp_path):
    model = onnx.load(Policy("pick", "cpu").path)
    model.graph.output.remove(next(x for x in model.graph.output if x.name == "offset_confidence"))
    onnx.save(model, tmp_path / "pick.onnx")
    policy = Policy(tmp_path / "pick.onnx", "cpu")

    def remove_object(env, run_s):
        env.cell.data.joint("object").qpos[:2] = 2.5

    with rebuild_env(policy.info, look="plain") as env:
        episode = run_episode_as_node(policy, env, 0, before_image=remove_object)
    assert episode.outcome == "goal_lost" and "or not the object" in episode.reason


@pytest.mark.parametrize("stops_at_s", [1.0, 99.0])
def test_nothing_that_was_seen_outlives_a_clock_that_goes_back(stops_at_s):
    """As when a simulator is reset between two episodes, and its clock with it."""

    def is_due(bench):
        return bench.run_s > stops_at_s

    mishap = Mishap("reach", when=is_due, happens=lambda bench: bench.controller.disable())
    bench = Staged(mishap, 0, Setup(), "plain")
    bench.run()
    bench.env.reset(seed=1)
    bench.arm.reset()
    bench.cycles = 0
    episode = bench.run()
    assert (episode.outcome, episode.success) == ("arrived", True)


def test_reach_goes_on_for_as_long_as_it_closes_in_on_its_goal():
    policy = Policy("reach", "cpu")
    with rebuild_env(policy.info, look="plain") as env:
        bench = NodeBench(policy, env, 0)
        assert bench.run().outcome == "arrived"
    assert bench.controller.outcome.figures["goal_distance_m"] < 0.005
