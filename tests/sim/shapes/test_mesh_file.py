"""A mesh's unit and up axis, and what stored runs meant by theirs."""

import re
import zipfile

import numpy as np
import pytest
import trimesh
from trimesh.creation import box

from t2rd_core.errors import InputError
from t2rd_core.migrations import CONFIG
from t2rd_core.settings.resolve import check_resumable, laid_over, resolve
from t2rd_core.settings.scene import load_scene
from t2rd_sim.descriptions.meshes import UnusableMesh, read_mesh
from t2rd_sim.shapes.mating import mating_of
from t2rd_sim.shapes.mesh_file import MeshFile


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def size_mm(name, **keys):
    mesh, _ = MeshFile.of(load_scene({"part_mesh": name} | keys), "part_mesh").read()
    return pytest.approx(1000 * mesh.extents, abs=0.01)


def save_3mf(name, extents, unit):
    box(extents).export(name)
    with zipfile.ZipFile(name) as archive:
        files = {one: archive.read(one) for one in archive.namelist()}
    with zipfile.ZipFile(name, "w") as archive:
        for one, content in files.items():
            archive.writestr(one, re.sub(rb'unit="\w+"', f'unit="{unit}"'.encode(), content))


def save_step(name, mesh, prefix):
    """A faceted solid of ISO 10303-21, in metres with this SI prefix."""
    rows = []

    def add(entity):
        rows.append(f"#{len(rows) + 1}={entity};")
        return f"#{len(rows)}"

    def triple(kind, numbers):
        return add(f"{kind}('',({','.join(f'{x:.6f}' for x in numbers)}))")

    points, faces = [triple("CARTESIAN_POINT", x) for x in mesh.vertices], []
    for face, normal in zip(mesh.faces, mesh.face_normals, strict=True):
        loop = add(f"POLY_LOOP('',({','.join(points[n] for n in face)}))")
        frame = add(f"AXIS2_PLACEMENT_3D('',{points[face[0]]},{triple('DIRECTION', normal)},$)")
        bound, plane = add(f"FACE_OUTER_BOUND('',{loop},.T.)"), add(f"PLANE('',{frame})")
        faces.append(add(f"FACE_SURFACE('',({bound}),{plane},.T.)"))
    shell = add(f"CLOSED_SHELL('',({','.join(faces)}))")
    solid = add(f"FACETED_BREP('',{shell})")
    unit = add(f"(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT({prefix},.METRE.))")
    space = add(
        f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({unit}))"
        "REPRESENTATION_CONTEXT('',''))"
    )
    shape = add(f"FACETED_BREP_SHAPE_REPRESENTATION('',({solid}),{space})")
    use = add("APPLICATION_CONTEXT('')")
    owner = add(f"PRODUCT_CONTEXT('',{use},'mechanical')")
    product = add(f"PRODUCT('part','part','',({owner}))")
    formation = add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
    stage = add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{use},'design')")
    definition = add(f"PRODUCT_DEFINITION('','',{formation},{stage})")
    its_shape = add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")
    add(f"SHAPE_DEFINITION_REPRESENTATION({its_shape},{shape})")
    header = (
        "FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');"
        "FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    )
    lines = ["ISO-10303-21;", "HEADER;", header, "ENDSEC;", "DATA;", *rows, "ENDSEC;"]
    with open(name, "w") as file:
        file.write("\n".join([*lines, "END-ISO-10303-21;"]))


@pytest.mark.parametrize(("unit", "unit_mm"), [("centimeter", 10), ("inch", 25.4)])
def test_a_3mf_file_is_in_the_unit_that_it_declares(unit, unit_mm):
    save_3mf("part.3mf", (3, 2, 12), unit)
    assert unit_mm * np.array((3, 2, 12)) == size_mm("part.3mf")


@pytest.mark.parametrize(
    ("name", "prefix", "unit_mm"), [("a.step", ".MILLI.", 1), ("A.STP", ".CENTI.", 10)]
)
def test_a_step_file_is_in_the_unit_that_it_declares(name, prefix, unit_mm):
    save_step(name, box((3, 2, 12)), prefix)
    assert unit_mm * np.array((3, 2, 12)) == size_mm(name)
    with pytest.raises(InputError, match="leave part_mesh_scale out"):
        size_mm(name, part_mesh_scale=0.001)


@pytest.mark.parametrize(
    ("name", "keys"), [("a.glb", {}), ("a.dae", {}), ("a.stl", {"mesh_up_axis": "y"})]
)
def test_a_mesh_with_y_up_is_stood_upright(name, keys):
    box((0.03, 0.07, 0.02)).export(name)
    assert size_mm(name, **keys) == (30, 20, 70)
    assert size_mm(name, mesh_up_axis="z") == (30, 70, 20)


@pytest.mark.parametrize(
    ("name", "extents", "message"),
    [
        ("a.stl", (3, 2, 12), "gives 3 x 2 x 12 mm, 0.01 .centimetres. gives 30 x 20 x 120 mm"),
        ("a.stl", (1, 0.75, 6), "0.0254 .inches. gives 25.4 x 19.05 x 152.4 mm"),
        ("a.obj", (1, 1, 3), "centimetres.*inches"),
        ("a.glb", (30, 70, 20), "0.001 .millimetres. gives 30 x 20 x 70 mm"),
    ],
)
def test_a_unit_in_doubt_is_asked_for_with_the_size_that_each_gives(name, extents, message):
    box(extents).export(name)
    with pytest.raises(InputError, match=f"set part_mesh_scale .*{message}"):
        size_mm(name)


def test_a_fixture_is_in_the_parts_unit_unless_it_declares_its_own():
    box((1, 1, 6)).export("part.stl")
    ring = trimesh.creation.annulus(0.9, 3, 2)
    ring.export("ring.stl")
    save_step("ring.step", ring.apply_scale(10), ".MILLI.")
    for name in ("ring.stl", "ring.step"):
        scene = load_scene({"part_mesh": "part.stl", "part_mesh_scale": 0.01, "fixture_mesh": name})
        assert mating_of(scene).fixture.surface.extents == pytest.approx((0.06, 0.06, 0.02))


def test_a_git_lfs_pointer_is_named(tmp_path):
    (path := tmp_path / "a.stl").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    with pytest.raises(InputError, match="Git LFS pointer"):
        size_mm("a.stl")
    with pytest.raises(UnusableMesh, match="Git LFS pointer"):
        read_mesh(path, (1, 1, 1))


@pytest.mark.parametrize("name", ["a.step", "a.3mf", "a.sldprt", "model.gltf"])
def test_a_file_that_cannot_be_read_by_itself_is_refused(tmp_path, name):
    (tmp_path / name).write_text("not a mesh")
    box((0.03, 0.07, 0.02)).export("model.gltf")  # with its buffers in files beside it
    with pytest.raises(InputError, match="cannot read .* save it as one STEP"):
        size_mm(name)


@pytest.mark.parametrize("name", ["a.stl", "a.3mf", "a.glb"])
def test_a_stored_run_keeps_the_size_that_was_guessed_for_it(name):
    save_3mf("a.3mf", (3, 2, 12), "centimeter")
    for other in ("a.stl", "a.glb"):
        box((3, 2, 12)).export(other)
    typed = {"task": "insert", "scene": {"part_mesh": name}}
    stored = resolve(CONFIG.upgraded(resolve(typed).model_dump() | {"format_version": 2}, "run"))
    assert size_mm(name, **stored.scene) == (3, 2, 12)
    check_resumable(stored, resolve(laid_over(stored.model_dump(), typed)))
    assert CONFIG.upgraded(typed | {"format_version": 2}, "typed by hand") == typed
