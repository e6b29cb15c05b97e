"""The shipped pick-any under the controller, on the simulated arm."""

import math
import runpy
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

import t2rd
from t2rd_cli.main import main
from t2rd_core.errors import InputError
from t2rd_core.geometry.pose import about_z
from t2rd_core.picking import moves
from t2rd_core.picking.picker import Picker
from t2rd_sim.as_node import NodeBench
from t2rd_sim.env import CellEnv
from t2rd_sim.gl import mujoco
from t2rd_sim.randomisation.appearance import CameraError
from t2rd_sim.tasks.pick_any import Item, PickAny

EXAMPLES = Path(__file__).parents[2] / "examples"


def add_box(size_m, rgb, spec, body):
    geom = body.add_geom(spec.find_default("solid"), type=mujoco.mjtGeom.mjGEOM_BOX, mass=0.05)
    geom.size, geom.pos[2], geom.rgba[:3] = np.divide(size_m, 2), size_m[2] / 2, rgb


class Boxes(PickAny):
    """A green one that fits the hand, and a yellow one that does not, and a tall one far aside."""

    GOALS = ("bowl",)

    def make_items(self, widest_m, tallest_m):
        boxes = {"small": ((0.06, 0.035, 0.04), (0.1, 0.6, 0.2))}
        boxes["wide"] = ((0.11, 0.11, 0.04), (0.9, 0.8, 0.1))
        boxes["tall"] = ((0.05, 0.05, 0.3), (0.1, 0.2, 0.8))
        return [Item(name, box[0], partial(add_box, *box)) for name, box in boxes.items()]

    def choose(self, rng):
        return [0, 1, 2]

    def reset(self, cell, rng):
        super().reset(cell, rng)
        cell.data.joint("small").qpos = (0.56, 0.0, 0, 0.97, 0, 0, 0.25)
        cell.data.joint("wide").qpos = (0.5, -0.16, 0, 1, 0, 0, 0)
        cell.data.joint("tall").qpos = (0.5, 0.9, 0, 1, 0, 0, 0)
        self.place_m = np.array([0.55, 0.16, 0.0])
        cell.place_goal(self.place_m[:2])


class Bench(NodeBench):
    def point(self, **points):
        self.controller.enable(self.now_s, wait=True, **points)
        return self._see_through()

    def skyline(self, **points):
        self.controller.enable(self.now_s, wait=True, **points)
        while self.controller.is_busy:
            self.cycle()
            if (picker := self.controller._pointed._picker) and len(picker._obstacles.unseen_m):
                return picker._obstacles
        raise AssertionError(self.controller.outcome)


@pytest.fixture(scope="module")
def world():
    policy = t2rd.Policy("pick-any", "cpu")
    with CellEnv(Boxes, "plain", **policy.info.env_settings) as env:
        yield policy, env


@pytest.fixture
def bench(world):
    return Bench(*world, seed=0)


def test_it_takes_the_object_that_is_clicked_to_the_bowl_that_is_clicked(bench):
    episode = bench.run()
    assert episode.outcome == "arrived" and episode.success and episode.peak_force_n < 15
    seen_m = bench.controller.seen_m
    assert math.dist(seen_m["object"][:2], bench.cell.task.middle_m(bench.cell)[:2]) < 0.015
    assert math.dist(seen_m["goal"][:2], bench.cell.task.place_m[:2]) < 0.02


def test_with_no_goal_it_holds_on_until_it_is_given_a_place(bench):
    middle_m = partial(bench.cell.task.middle_m, bench.cell)
    assert bench.point(goal_m=(0.6, 0, 0)).outcome == "refused"
    assert bench.point(object_m=np.array([0.56, 0.0, 0.03])).outcome == "arrived"
    assert middle_m()[2] > 0.15 and bench.controller.outcome.figures["holding"]
    refused = bench.point(object_m=(0.5, -0.16, 0.03))
    assert refused.outcome == "refused" and "holds something" in refused.reason
    for name in ("reach", "pick-any"):
        bench.controller.switch(name)
    assert middle_m()[2] > 0.15
    assert bench.point(goal_m=(0.63, -0.03, 0)).outcome == "arrived"
    assert middle_m() == pytest.approx((0.63, -0.03, 0.02), abs=0.012)


def test_a_full_hand_takes_a_container_only_by_its_middle(bench):
    assert bench.point(object_m=(0.56, 0.0, 0.03)).outcome == "arrived"
    middle_m = bench.cell.task.place_m
    refused = bench.point(goal_m=middle_m + (0, 0.05, 0))
    assert refused.outcome == "refused" and "point at its middle" in refused.reason
    assert bench.point(goal_m=middle_m).outcome == "arrived"
    assert math.dist(bench.cell.task.middle_m(bench.cell)[:2], middle_m[:2]) < 0.05


@pytest.mark.parametrize(
    ("points", "outcome", "why"),
    [
        ({"object_m": (0.66, -0.1, 0)}, "object_lost", "no object"),
        ({"object_m": (1.5, 0, 0)}, "refused", "object is out of reach"),
        ({"object_m": (0.56, 0, 0.03), "goal_m": (0.5, 0.9, 0)}, "refused", "goal is out of reach"),
        ({"object_px": (700, 20)}, "refused", "outside the 320x320 image"),
    ],
)
def test_what_the_fixed_camera_can_tell_is_refused_before_any_motion(bench, points, outcome, why):
    episode = bench.point(**points)
    assert episode.outcome == outcome and why in episode.reason and episode.travel_m < 0.002


def test_an_object_that_is_too_wide_is_not_touched(bench):
    episode = bench.point(object_m=(0.5, -0.16, 0.03))
    assert episode.outcome == "refused" and "too wide" in episode.reason
    assert episode.peak_force_n == 0


def test_an_object_that_is_snatched_from_the_hand_is_no_success(world):
    class Snatched(Bench):
        def meddle(self):
            if self.cell.task.middle_m(self.cell)[2] > 0.1 and self.cell.tool_position_m[1] > 0.03:
                self.cell.data.joint("small").qpos[:3] = (0.35, -0.2, 0)

    assert Snatched(*world, seed=0).run().outcome == "dropped"


def test_an_object_that_slips_out_over_the_bowl_is_looked_for_there(world):
    class Slipping(Bench):
        has_slipped, lowest_m = False, math.inf

        def meddle(self):
            if self.has_slipped:
                self.lowest_m = min(self.lowest_m, self.cell.tool_position_m[2])
            is_over = math.dist(self.cell.tool_position_m[:2], self.cell.task.place_m[:2]) < 0.03
            if is_over and self.cell.opening < 0.5 and not self.has_slipped:
                self.cell.data.joint("small").qpos[2], self.has_slipped = 0.02, True

    bench = Slipping(*world, seed=0)
    episode = bench.run()
    assert bench.has_slipped and episode.outcome == "arrived" and episode.success, episode
    assert bench.lowest_m > 0.18


def test_an_object_that_slips_out_as_the_lift_ends_is_not_reported_as_held(world):
    class Slipping(Bench):
        top_s = None

        def meddle(self):
            if self.cell.opening < 0.5 and self.cell.tool_position_m[2] > 0.19:
                self.top_s = self.top_s or self.now_s
            if self.top_s and 0.3 < self.now_s - self.top_s < 0.4:
                self.cell.data.joint("small").qpos[:3] = (0.56, 0.0, 0)

    bench = Slipping(*world, seed=0)
    assert bench.point(object_m=(0.56, 0.0, 0.03)).outcome == "arrived"
    assert bench.now_s > bench.top_s + 3 and bench.cell.task.middle_m(bench.cell)[2] > 0.15


def test_after_a_miss_it_does_not_take_a_neighbour_that_looks_the_same(world):
    class Twins(Boxes):
        def make_items(self, widest_m, tallest_m):
            small, wide, tall = super().make_items(widest_m, tallest_m)
            return [small, small._replace(name=wide.name), tall]

    class Knocked(Bench):
        def meddle(self):
            if self.cell.tool_position_m[2] < 0.06:
                self.cell.data.joint("small").qpos[:3] = (0.4, -0.2, 0)

    with CellEnv(Twins, "plain", **world[0].info.env_settings) as env:
        bench = Knocked(world[0], env, seed=0)
        stand(bench, "wide", 0.48, 0.0)
        assert bench.point(object_m=(0.56, 0.0, 0.03)).outcome == "object_lost"
        assert bench.cell.data.body("wide").xpos == pytest.approx((0.48, 0, 0), abs=0.001)


def test_a_finger_that_lands_on_a_wide_ball_aims_again_and_does_not_pinch_its_cap(
    world, monkeypatch
):
    def add_ball(spec, body):
        add_box((0.068,) * 3, (0.1, 0.6, 0.2), spec, body)
        body.geoms[0].type, body.geoms[0].condim = mujoco.mjtGeom.mjGEOM_ELLIPSOID, 6

    class Ball(Boxes):
        def make_items(self, widest_m, tallest_m):
            return [Item("small", (0.068,) * 3, add_ball), *super().make_items(0, 0)[1:]]

    def descend(self, grasp, above, descend=Picker._descend):
        heights_m.append(grasp.tip_m[2])
        if len(heights_m) > 1:
            return (yield from descend(self, grasp, above))
        self._touched_m = above.top_m - 0.012

    heights_m = []
    monkeypatch.setattr(Picker, "_descend", descend)
    with CellEnv(Ball, "plain", **world[0].info.env_settings) as env:
        episode = Bench(world[0], env, seed=0).point(object_m=(0.56, 0.0, 0.05))
    assert episode.outcome == "arrived" and episode.peak_force_n < 30
    assert len(heights_m) > 1 and max(heights_m) < 0.05


def stand(bench, name, x_m, y_m):
    bench.cell.data.joint(name).qpos[:2] = x_m, y_m
    mujoco.mj_forward(bench.cell.model, bench.cell.data)


def test_the_hand_and_its_load_go_round_something_tall(bench):
    stand(bench, "small", 0.62, -0.17)
    stand(bench, "wide", 0.5, -0.9)
    stand(bench, "tall", 0.62, 0.01)
    # The hand has no way to look into the bowl, so only a point near its middle is taken.
    refused = bench.point(object_m=(0.62, -0.17, 0.03), goal_m=(0.59, 0.2, 0))
    assert refused.outcome == "refused" and "point at its middle" in refused.reason
    episode = bench.point(object_m=(0.62, -0.17, 0.03), goal_m=(0.565, 0.175, 0))
    assert episode.outcome == "arrived" and episode.success, episode
    assert bench.cell.data.body("tall").xpos == pytest.approx((0.62, 0.01, 0), abs=0.001)


def test_the_hand_grasps_at_another_yaw_if_the_best_has_no_way(bench, monkeypatch):
    def route(robot, boxes, obstacles_m, start, end):
        return None if 0.1 < end.yaw_rad < 1 else [end]

    monkeypatch.setattr(moves, "choose_route", route)
    episode = bench.point(object_m=(0.56, 0.0, 0.03))
    assert episode.outcome == "arrived" and bench.cell.task.middle_m(bench.cell)[2] > 0.15
    assert not 0.1 < bench.controller._pointed._picker.order.yaw_rad < 1


def test_something_tall_is_reckoned_with_although_an_object_hides_its_foot(bench):
    stand(bench, "tall", 0.6, 0.0)
    stand(bench, "small", 0.665, 0.0)
    stand(bench, "wide", 0.5, -0.9)
    possible_m = bench.skyline(object_m=(0.665, 0.0, 0.03)).possible_m
    tall_m = possible_m[possible_m[:, 2] > 0.25, :2]
    gaps_m = [np.hypot(*(tall_m - xy_m).T).min() for xy_m in ((0.6, 0), (0.55, 0.16))]
    assert gaps_m[0] < 0.02 and gaps_m[1] > 0.05  # the bowl is no reason to be slow


def test_routes_avoid_all_of_a_tall_things_silhouette(bench):
    stand(bench, "tall", 0.45, 0.2)  # the bowl hides its foot
    skyline = bench.skyline(object_m=(0.56, 0.0, 0.03))
    tall_m = skyline.fronts_m[skyline.fronts_m[:, 2] > 0.26, :2]
    for corner_m in (0.45, 0.2) + 0.025 * np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)]):
        assert np.hypot(*(tall_m - corner_m).T).min() < 0.02


def test_an_object_at_the_foot_of_something_tall_is_refused(bench):
    stand(bench, "tall", 0.5, 0.0)
    episode = bench.point(object_m=(0.56, 0.0, 0.03))
    assert episode.outcome == "refused" and "move" in episode.reason, episode
    assert episode.peak_force_n == 0


@pytest.mark.parametrize("around_deg", [-30, 30])
def test_a_camera_that_has_gone_round_the_table_stops_the_run_high_up(bench, around_deg):
    pose, turn = bench.robot.camera.pinhole.pose, about_z(math.radians(around_deg))
    from_tool_m = pose.position_m - bench.cell.tool_position_m  # so the tip is seen where it is due
    turn_rad = cv2.Rodrigues(pose.rotation.T @ turn @ pose.rotation)[0].ravel()
    error = CameraError(tuple(turn @ from_tool_m - from_tool_m), tuple(turn_rad))
    bench.env.appearance, heights_m = replace(bench.env.appearance, camera=error), []
    bench.meddle = lambda: heights_m.append(bench.cell.tool_position_m[2])
    episode = bench.run()
    assert episode.outcome == "camera_moved", episode
    assert min(heights_m) > 0.19 and episode.peak_force_n == 0


def test_wrong_points_are_named(bench):
    enable = partial(bench.controller.enable, 0.0, wait=True)
    with pytest.raises(t2rd.Refusal, match="point at an object"):
        enable()
    for points, why in (
        ({"object_px": (1, 2, 3)}, "object_px is .* at most 2"),
        ({"object_m": (0.5, 0, math.nan)}, "object_m is .*finite"),
        ({"object_px": (1, 2), "object_m": (0.5, 0, 0)}, "not both"),
        ({"objekt_px": (1, 2)}, "did you mean object_px"),
    ):
        with pytest.raises(InputError, match=why):
            enable(**points)
    enable(object_px=(160, 160))
    with pytest.raises(t2rd.Refusal, match="busy"):
        bench.controller.switch("pick")
    with pytest.raises(InputError, match="cannot be pointed"):
        t2rd.Controller("reach").enable(0.0, object_px=(1, 2))


def test_the_example_picks_the_part_and_inserts_it(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / "pick_and_insert.py"))["main"]()
    printed = capsys.readouterr().out
    assert printed.startswith("arrived") and "Really inserted: True" in printed


def test_it_is_exported_for_another_cell_with_no_training(tmp_path, capsys):
    (scene := tmp_path / "scene.yaml").write_text("table_height_m: -0.03")
    command = ["export", "pick-any", "--scene", str(scene), "--out", str(tmp_path / "own.onnx")]
    assert main([*command, "--outliner", str(scene)]) == 2
    assert "is not an outliner" in capsys.readouterr().err
    assert main(command) == 0
    robot = t2rd.Policy(tmp_path / "own.onnx", "cpu").info.robot
    assert robot.table_height_m == -0.03 and robot.fingers.gap_m == pytest.approx(0.08)
