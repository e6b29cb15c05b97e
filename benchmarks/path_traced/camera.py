"""A camera that draws a cell with Mitsuba: light transport, auto-exposure and an sRGB curve."""

from __future__ import annotations

from typing import Any

import mitsuba as mi
import numpy as np
import trimesh

from benchmarks.path_traced.room import Node, Transform, plastic
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.spec import IMAGE
from t2rd_sim.cell.cell import Cell
from t2rd_sim.gl import mujoco

SIDE_PX, BOUNCES = 160, 2
SAMPLES = (2, 4)  # in a pixel: of the light, which is smoothed, and of the flash, which gives edges
# A policy's image has 7 mm or more in a pixel, and shadows and reflections are softer than that.
_STILL_M, _SAME_SHADOWS_M, _MARGIN_PX = 0.002, 0.03, 6
_STILL_CLOSE_UP_M = 0.0003  # a second camera has under 2 mm in a pixel
_MIDDLE_GREY, _NOISE_LEVELS = 0.18, 3.0
_SAME_SURFACE = 0.35  # relative difference in brightness under the flash
_OPTICAL_TO_MITSUBA = np.diag([-1.0, -1.0, 1.0])
_CORNERS = np.stack(np.meshgrid(*[(-1, 1)] * 3), axis=-1).reshape(8, 3)


class TracedCamera:
    """Each body is loaded once and then only moved, and only what has changed is traced again."""

    def __init__(self, cell: Cell, name: str = IMAGE) -> None:
        self._cell, model = cell, cell.model
        self._spec = next(camera for camera in cell.robot.cameras if camera.name == name)
        self._still_m = _STILL_M if name == IMAGE else _STILL_CLOSE_UP_M
        parts: dict[int, list[trimesh.Trimesh]] = {}
        groups: dict[int, Node] = {}
        for geom in np.flatnonzero((model.geom_bodyid > 0) & (model.geom_group < 3)):
            body, surface = int(model.geom_bodyid[geom]), _surface(model, geom)
            material = model.geom_matid[geom]
            rgba = model.mat_rgba[material] if material >= 0 else model.geom_rgba[geom]
            parts.setdefault(body, []).append(surface)
            group = groups.setdefault(body, {"type": "shapegroup"})
            group[f"geom_{geom}"] = _mesh(surface, plastic(rgba[:3], roughness=0.2))
        self._groups = {body: mi.load_dict(group) for body, group in groups.items()}
        bounds_m = (trimesh.util.concatenate(surfaces).bounds for surfaces in parts.values())
        self._boxes_m = np.array([b.mean(0) + _CORNERS * np.ptp(b, axis=0) / 2 for b in bounds_m])
        self.traced_share = 0.0  # in whole images, over its life

    def enter(self, room: Node, mount: Pose, seed: int) -> None:
        shapes = {name: node for name, node in room.items() if name != "light"}
        for body, group in self._groups.items():
            shapes[f"group_{body}"] = group
            shapes[f"body_{body}"] = {"type": "instance", "group": group}
        lit = {"light": room["light"], "integrator": {"type": "path", "max_depth": BOUNCES + 1}}
        flashed = {"light": {"type": "point"}, "integrator": {"type": "direct", "bsdf_samples": 0}}
        flashed["integrator"]["emitter_samples"] = 1
        self._scenes = [
            mi.load_dict({"type": "scene"} | shapes | way, optimize=False) for way in (lit, flashed)
        ]
        self._parameters = [mi.traverse(scene) for scene in self._scenes]
        self._mount, self._seed, self._rng = mount, seed, np.random.default_rng(seed)
        self._films = np.zeros((len(self._scenes), SIDE_PX, SIDE_PX, 3), np.float32)
        self._drawn_m = self._all_drawn_m = np.full_like(self._boxes_m, np.inf)

    def image(self) -> np.ndarray:
        """Square uint8 RGB."""
        data, bodies = self._cell.data, list(self._groups)
        turns = data.xmat[bodies].reshape(-1, 3, 3)
        boxes_m = self._boxes_m @ turns.transpose(0, 2, 1) + data.xpos[bodies, None]
        moved = np.linalg.norm(boxes_m - self._drawn_m, axis=2).max(1) > self._still_m
        if moved.any():
            camera = self._cell.camera_pose(self._spec.name, self._mount)
            fov_deg = self._spec.fov_deg
            low_px, high_px = np.array([[0, 0], [SIDE_PX, SIDE_PX]])
            travel_m = np.linalg.norm(boxes_m - self._all_drawn_m, axis=2).max()
            if travel_m > _SAME_SHADOWS_M or self._spec.on_wrist:
                self._all_drawn_m = self._drawn_m = boxes_m
            else:
                swept_m = np.vstack([*boxes_m[moved], *self._drawn_m[moved]])
                places_px = (Pinhole(camera, fov_deg).project(swept_m) + 1) * SIDE_PX / 2
                low_px = (places_px.min(0) - _MARGIN_PX).clip(0, SIDE_PX - 1).astype(int)
                high_px = (places_px.max(0) + _MARGIN_PX).clip(low_px + 1, SIDE_PX).astype(int)
                self._drawn_m = np.where(moved[:, None, None], boxes_m, self._drawn_m)
            self._trace(camera, fov_deg, low_px, high_px)
            self._levels = develop(denoise(*self._films))
        noise = self._rng.normal(0, _NOISE_LEVELS, self._levels.shape)
        return (self._levels + noise).round().clip(0, 255).astype(np.uint8)

    def _trace(self, camera: Pose, fov_deg: float, low_px: np.ndarray, high_px: np.ndarray) -> None:
        self._parameters[1]["light.position"] = camera.position_m.tolist()
        for parameters in self._parameters:
            for body in self._groups:
                parameters[f"body_{body}.to_world"] = self._pose(body)
            parameters.update()
        (left, top), (right, bottom) = low_px.tolist(), high_px.tolist()
        film = {"type": "hdrfilm", "width": SIDE_PX, "height": SIDE_PX, "rfilter": {"type": "box"}}
        film |= {"crop_offset_x": left, "crop_width": right - left}
        film |= {"crop_offset_y": top, "crop_height": bottom - top}
        sensor = {
            "type": "perspective",
            "fov": fov_deg,
            "to_world": _transform(camera.position_m, camera.rotation @ _OPTICAL_TO_MITSUBA),
            "film": film,
            "sampler": {"type": "multijitter"},
        }
        for scene, whole, samples in zip(self._scenes, self._films, SAMPLES, strict=True):
            traced = mi.render(scene, sensor=mi.load_dict(sensor), seed=self._seed, spp=samples)
            whole[top:bottom, left:right] = np.array(traced)
        self.traced_share += (right - left) * (bottom - top) / SIDE_PX**2

    def _pose(self, body: int) -> Any:
        return _transform(self._cell.data.xpos[body], self._cell.data.xmat[body].reshape(3, 3))


def denoise(light: np.ndarray, flash: np.ndarray) -> np.ndarray:
    """Average the lighting, but not the texture, over 5 by 5 pixels of one surface.

    No camera has the grain of so few samples. An image by a flash at the lens has no grain and
    no shadows, so it tells where surfaces end.
    """
    flash = flash + 0.05 * flash.mean()
    lighting, guide = light / flash, np.log(flash) / _SAME_SURFACE
    lighting = np.minimum(lighting, np.percentile(lighting, 99.9))  # lone, very bright samples
    padded = np.pad(np.dstack([lighting, guide]), ((2, 2), (2, 2), (0, 0)), mode="edge")
    total, weights = np.zeros_like(light), np.zeros_like(light[..., :1])
    for row, column in np.ndindex(5, 5):
        other = padded[row : row + len(light), column : column + len(light)]
        apart = other[..., 3:] - guide
        weight = np.exp(-np.einsum("yxc,yxc->yx", apart, apart))[..., None]
        total += weight * other[..., :3]
        weights += weight
    return flash * total / weights


def develop(light: np.ndarray) -> np.ndarray:
    """Expose for a middle grey mean, take half of the colour cast out, and apply sRGB's curve."""
    mean_rgb = np.minimum(light, np.percentile(light, 99)).mean((0, 1))
    linear = (light * _MIDDLE_GREY / np.sqrt(mean_rgb * mean_rgb.mean())).clip(0, 1)
    srgb = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return 255 * srgb


def _transform(position_m: np.ndarray, rotation: np.ndarray) -> Any:
    return Transform(np.vstack([np.column_stack([rotation, position_m]), (0, 0, 0, 1)]).tolist())


def _surface(model: Any, geom: int) -> trimesh.Trimesh:
    """In its body's frame, with vertices split along creases so that flat faces look flat."""
    kind, size_m = model.geom_type[geom], model.geom_size[geom]
    if kind == mujoco.mjtGeom.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        vertices_m = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        surface = trimesh.Trimesh(vertices_m.copy(), faces.copy(), process=False)
    elif kind == mujoco.mjtGeom.mjGEOM_BOX:
        surface = trimesh.creation.box(2 * size_m).smooth_shaded
    elif kind == mujoco.mjtGeom.mjGEOM_CYLINDER:
        cylinder = trimesh.creation.cylinder(size_m[0], 2 * size_m[1], sections=48)
        surface = trimesh.graph.smooth_shade(cylinder, facet_minarea=None)
    else:
        raise NotImplementedError(f"cannot trace a {mujoco.mjtGeom(kind).name}")
    pose = trimesh.transformations.quaternion_matrix(model.geom_quat[geom])
    pose[:3, 3] = model.geom_pos[geom]
    return surface.apply_transform(pose)


def _mesh(surface: trimesh.Trimesh, bsdf: Any) -> Any:
    properties = mi.Properties()
    properties["bsdf"] = bsdf
    counts = (len(surface.vertices), len(surface.faces))
    mesh = mi.Mesh("part", *counts, props=properties, has_vertex_normals=True)
    parameters = mi.traverse(mesh)
    parameters["vertex_positions"] = surface.vertices.astype(np.float32).ravel()
    parameters["faces"] = surface.faces.astype(np.uint32).ravel()
    parameters.update()  # which also works out the normals
    return mesh
