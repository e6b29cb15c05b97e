"""Compile an MJCF, without the meshes and textures that MuJoCo cannot read."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from lxml import etree

from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.geometry.urdf import parse_xml
from t2rd_sim.gl import mujoco


def compile_mjcf(path: Path) -> tuple[str, Any, list[str]]:
    """The model's name, the model, and notices of what was left out. Raises ValueError."""
    # MuJoCo itself reads only UTF-8, and only from a name that ends in .xml.
    name, text = f"{path}.xml", etree.tostring(parse_xml(path.read_bytes()), encoding="utf-8")
    spec = mujoco.MjSpec.from_file(name, {name: text})
    spec.compiler.boundmass = spec.compiler.boundinertia = 1e-4  # a body may lose its mass
    # These two would take away the visual shapes and the tool's frame.
    spec.compiler.discardvisual = spec.compiler.fusestatic = False
    notices: list[str] = []
    # Only the compiler knows where a file is: `meshdir`, `strippath`, includes and attached models
    # all have a say. It names one bad file at a time, and a spec that has failed is of no more use.
    while True:
        try:
            return spec.modelname, spec.copy().compile(), notices
        except ValueError as error:
            message = " ".join(str(error).split())
            if not (assets := _blamed([*spec.meshes, *spec.textures], message)):
                raise
            cause = "cannot find" if "opening file" in message else "MuJoCo cannot read"
            for asset in assets:
                problem = _lfs_problem(spec, asset, path) or f"{cause} {asset.file}"
                notices.append(f"{problem}; leaving it out.")
                _leave_out(spec, asset)


def _blamed(assets: list[Any], message: str) -> list[Any]:
    """Those whose file the message names, by its whole path if any is named so."""
    for spelling in (str, lambda file: Path(file).name):
        named = [
            asset
            for asset in assets
            if asset.file
            and re.search(rf"[/' ]{re.escape(spelling(asset.file))}(?![\w.])", message)
        ]
        if named:
            return named
    return []


def _lfs_problem(spec: Any, asset: Any, path: Path) -> str | None:
    folder = spec.meshdir if isinstance(asset, mujoco.MjsMesh) else spec.texturedir
    try:
        refuse_lfs_pointer(Path(path.parent, folder, asset.file))
    except InputError as error:
        return str(error)
    return None


def _leave_out(spec: Any, asset: Any) -> None:
    name = asset.name or Path(asset.file).stem
    if isinstance(asset, mujoco.MjsMesh):
        for geom in [geom for geom in spec.geoms if geom.meshname == name]:
            spec.delete(geom)
        for body in spec.bodies:  # an attached model keeps its own compiler settings
            if not body.geoms and not body.explicitinertial:
                body.mass, body.inertia, body.ipos = 1e-4, (1e-4,) * 3, (0, 0, 0)
                body.explicitinertial = True
    else:
        for material in spec.materials:
            material.textures = ["" if used == name else used for used in material.textures]
    spec.delete(asset)
