import numpy as np
import pytest
import trimesh
from own_arms import BLUE, edit, write_mjcf, write_urdf
from PIL import Image

from t2rd_sim.cell.cell import Cell
from t2rd_sim.meshes.parts import Part, cached
from t2rd_sim.preview import plain_view


@pytest.mark.parametrize("kind", ["urdf", "mjcf"])
def test_a_texture_is_drawn_the_right_way_up(tmp_path, kind):
    """A sign beside the base, facing the camera: magenta above cyan."""
    image = np.repeat(np.uint8([[(255, 0, 255)], [(0, 255, 255)]]), 8, 0).repeat(16, 1)
    board = trimesh.creation.box(bounds=[(0.2, 0.15, 0.0), (0.22, 0.35, 0.2)])
    uv = (board.vertices[:, 1:] - (0.15, 0)) / 0.2 * 0.9 + 0.05
    board.visual = trimesh.visual.TextureVisuals(uv, image=Image.fromarray(image))
    board.export(tmp_path / "sign.obj")
    if kind == "urdf":
        visual = f'<visual><geometry><mesh filename="{tmp_path}/sign.obj"/></geometry></visual>'
        file = edit(write_urdf(tmp_path), ('name="link0"/>', f'name="link0">{visual}</link>'))
    else:
        Image.fromarray(image).save(tmp_path / "sign.png")
        assets = '<mesh name="lost" file="sign.obj"/><texture name="t" type="2d" file="sign.png"/>'
        assets += '<material name="m" texture="t"/>'
        lost = ('<mesh name="lost" file="lost.stl"/>', assets)
        file = edit(write_mjcf(tmp_path), lost, ('mesh="lost"', 'mesh="lost" material="m"'))
    cell = Cell("reach", file, "tool0", scene={"start_joints_rad": [0, 0.2, 2.2, 0.7, 0, 0]})
    red, green, blue = plain_view(cell, 96).astype(int).transpose(2, 0, 1)
    magenta, cyan = (np.nonzero((blue > 100) & (other < 30))[0] for other in (green, red))
    assert len(magenta) > 20 and len(cyan) > 20 and magenta.mean() < cyan.mean()


def test_the_cache_outlives_damage_and_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    box, made = trimesh.creation.box(), []

    def make():
        made.append(Part(2, BLUE, box.vertices, box.faces))
        return made[-1:]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (again,) = cached(b"box", make) and cached(b"box", make)
    assert len(made) == 1 and again.rgb == BLUE and np.array_equal(again.faces, box.faces)
    (path,) = tmp_path.rglob("*.*")
    path.write_bytes(path.read_bytes()[:100])
    assert cached(b"box", make) and cached(b"box", make) and len(made) == 2
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert cached(b"box", make) and len(made) == 3
