import numpy as np
import pytest

import t2rd


def test_a_scene_may_be_a_mapping_whose_paths_start_from_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = {"part_mesh": "absent.stl", "camera_position_m": np.array([1.0, 0.0, 0.6])}
    with pytest.raises(t2rd.InputError, match=str(tmp_path / "absent.stl")):
        t2rd.evaluate("insert", scene=scene, episodes=1)
    for call in (t2rd.evaluate, t2rd.tolerance):
        with pytest.raises(t2rd.InputError, match="scene: unknown key 'tabel_height_m'"):
            call("reach", scene={"tabel_height_m": 0})
