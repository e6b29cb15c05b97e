import numpy as np
import pytest

from t2rd_sim.cell.cell import Cell

mi = pytest.importorskip("mitsuba")

from benchmarks.path_traced.camera import SIDE_PX, TracedCamera  # noqa: E402
from benchmarks.path_traced.room import furnish  # noqa: E402


def test_the_traced_camera_agrees_with_ours_and_traces_only_what_has_changed(tmp_path):
    mi.Bitmap(np.ones((8, 16, 3), np.float32)).write(str(tmp_path / "overcast.exr"))
    cell, rng = Cell("peg"), np.random.default_rng(0)
    cell.start_episode(rng)
    camera = TracedCamera(cell)
    camera.enter(furnish(cell, [tmp_path / "overcast.exr"], 4, rng, True), cell.mounts["image"], 0)

    def peg_error_px():
        red, green, blue = camera.image().astype(float).transpose(2, 0, 1)
        seen_px = np.argwhere((green > 1.25 * red) & (green > 1.25 * blue)).mean(0)[::-1] + 0.5
        true_px = (
            (cell.robot.camera.pinhole.project(cell.tool_position_m + (0, 0, 0.045)) + 1)
            * SIDE_PX
            / 2
        )
        return np.abs(seen_px - true_px)

    before_px = peg_error_px()
    assert (before_px < (1.5, 4)).all()
    camera.image()
    assert camera.traced_share == 1
    cell.reset(cell.tool_position_m + (0, 0.012, 0), cell.goal_position_m[:2])  # by over 2 px
    assert peg_error_px() == pytest.approx(before_px, abs=0.6)
    assert 1 < camera.traced_share < 1.6
