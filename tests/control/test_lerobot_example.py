"""examples/lerobot_so101.py and the preset so101, on an arm whose servos sag and stick."""

from dataclasses import replace
from functools import partial

import numpy as np
from dots import DotBench, DotPolicy, camera_at
from lerobot_arm import Bench

import t2rd
from t2rd_core.runtime.policy import Policy, PolicyOutput
from t2rd_sim.cell.bench_errors import BenchErrors
from t2rd_sim.cell.cell import Cell


class ScriptedPick(Policy):
    """It acts as the task's script does, and notes what it is shown."""

    def __init__(self, cell):
        super().__init__("pick", "cpu")
        self.info, self.spec = (
            replace(self.info, robot=cell.robot),
            replace(self.spec, confidence=()),
        )
        self.observe, self._cell, self.seen = self._act, cell, []

    def _act(self, image, tool_position_m, wrist_image, gripper_opening, **_):
        self.seen.append(
            (image.mean(), wrist_image.mean(), gripper_opening[0] - self._cell.opening)
        )
        return PolicyOutput(self._cell.task.expert(self._cell), None, None)


def test_a_pick_uses_both_cameras_and_the_jaw_and_meets_no_false_contact(monkeypatch):
    cell, rng = Cell("pick", "so101"), np.random.default_rng(1)
    cell.set_errors(BenchErrors(sag_m=0.01))
    cell.start_episode(rng)
    bench = Bench(cell, lambda: [rng.integers(n, n + 9, (48, 64, 3), np.uint8) for n in (50, 150)])
    example, policy = bench.example(monkeypatch), ScriptedPick(cell)
    given = {"table_height_m": 0, "tool_offset_m": cell.robot.tool_offset_m, "max_retries": 0}
    controller = t2rd.Controller(policy, "so101", cell.arm.urdf(), **given)

    def sleep(duration_s):
        bench.sleep(duration_s)
        if cell.succeeded():
            controller.disable()

    example.time.sleep = sleep
    controller.enable(bench.now_s, wait=True)
    example.drive(example.connect(controller, "port", "id"), controller)
    assert cell.succeeded() and cell.take_peak_force_n() < 10, controller.outcome
    fixed, wrist, opening_error = np.median(np.abs(policy.seen), axis=0)
    assert fixed < 60 < 140 < wrist and opening_error < 0.03


class ShippedDots(DotPolicy):
    def __fspath__(self):
        return "reach"


def test_a_first_start_calibrates_and_a_second_uses_that(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    cell, policy = Cell("reach", "so101"), ShippedDots("reach", "so101")
    dots = DotBench(policy, camera_at(cell.robot, 35, 40))
    dots.disc_m, dots.goal_m = cell.scene.disc_radius_m, np.array([0.22, -0.07, 0.0])
    cell.set_errors(BenchErrors(sag_m=0.008))
    cell.reset(np.array([0.2, 0.03, 0.03]), dots.goal_m[:2])

    bench, ends_s = Bench(cell, lambda: [dots.images(cell.flange)["image"]]), []
    # Dots have no sensor noise.
    monkeypatch.setattr(t2rd, "Controller", partial(t2rd.Controller, refuse_frozen=False))
    for _ in range(2):
        bench.example(monkeypatch).main(policy, cell.arm.urdf(), "port", "mine")
        printed = capsys.readouterr()
        assert printed.out.startswith("arrived") and cell.succeeded(), printed
        assert (tmp_path / "mine_reach_cell.yaml").is_file()
        assert bench.has_torque and not bench.is_connected
        ends_s.append(bench.now_s)
    assert ends_s[1] - ends_s[0] < ends_s[0] / 2
