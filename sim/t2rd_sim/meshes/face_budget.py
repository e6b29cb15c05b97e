"""From the shapes of an arm's links to parts within a budget of faces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from t2rd_sim.descriptions.description import Shape
from t2rd_sim.meshes.decimation import decimate, face_normals, unit
from t2rd_sim.meshes.parts import Part

# How much a squared error counts. The policy looks for the fingers, and hardly at the base.
ARM_WEIGHT, HAND_WEIGHT, FINGER_WEIGHT = 1.0, 10.0, 60.0
_WELD = 1e-5  # m, and of a texture's width
_SMOOTH_COSINE = 0.7
_WHITE = (1.0, 1.0, 1.0)


class Piece(NamedTuple):
    """Shapes that are decimated as one surface, and that never vanish."""

    link: int
    shapes: Sequence[Shape]
    weight: float = ARM_WEIGHT


def fingerprint(pieces: Sequence[Piece]) -> Iterator[bytes]:
    for link, shapes, weight in pieces:
        for shape in shapes:
            yield repr((link, weight, shape.rgb)).encode()
            arrays = (shape.mesh.vertices, shape.mesh.faces, shape.uv, shape.texture)
            yield from (array.tobytes() for array in arrays if array is not None)


def decimated_parts(pieces: Sequence[Piece], budget: int) -> list[Part]:
    """One part for each link and material."""
    looks: dict[tuple[int, tuple[float, ...], bytes], tuple[int, Shape]] = {}
    corners, labels = [], []
    for index, piece in enumerate(pieces):
        for shape in piece.shapes:
            rgb, pixels = tuple(np.round(shape.rgb, 2).tolist()), b""
            uv: np.ndarray = np.zeros((len(shape.mesh.faces), 3, 2))
            if shape.texture is not None and shape.uv is not None:
                rgb, pixels, uv = _WHITE, shape.texture.tobytes(), shape.uv
            material, _ = looks.setdefault((piece.link, rgb, pixels), (len(looks), shape))
            corners.append(np.dstack([shape.mesh.triangles, uv]))
            labels.append(np.tile((index, material), (len(uv), 1)))
    if not corners:
        return []
    owners, materials = np.vstack(labels).T
    vertices, faces, used = _welded(np.vstack(corners), owners)
    owners, materials = owners[used], materials[used]
    weights = np.array([piece.weight for piece in pieces])[owners]
    vertices, faces, origins = decimate(vertices, faces, owners, materials, weights, budget)
    shaded = np.dstack([vertices[faces], _corner_normals(vertices[:, :3], faces)])

    parts = []
    for (link, rgb, pixels), (material, shape) in looks.items():
        own = shaded[materials[origins] == material].astype(np.float32)
        rows, indices = np.unique(own.reshape(-1, 8), axis=0, return_inverse=True)
        points_m, uv, normals = np.hsplit(rows, (3, 5))
        area_m2 = np.linalg.norm(face_normals(own[..., :3]), axis=1).sum() / 2
        if len(points_m) >= 4 and area_m2 > 1e-6:  # MuJoCo refuses less
            texture = (uv, shape.texture) if pixels else (None, None)
            parts.append(Part(link, rgb, points_m, indices.reshape(-1, 3), normals, *texture))
    return parts


def _welded(corners: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices, faces and which faces those are. Files repeat a vertex for each of its normals."""
    rows = corners.reshape(-1, corners.shape[2])
    keys = np.column_stack([(rows / _WELD).round(), owners.repeat(3)]).astype(np.int32)
    as_bytes = keys.view(f"V{keys.itemsize * keys.shape[1]}").ravel()
    _, first, indices = np.unique(as_bytes, return_index=True, return_inverse=True)
    faces = indices.reshape(-1, 3)
    used = (faces != np.roll(faces, 1, axis=1)).all(1)
    return rows[first], faces[used], used


def _corner_normals(points_m: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """[F, 3, 3]: the mean over the faces at a corner that no crease divides from its own."""
    normals, corner = face_normals(points_m[faces]).repeat(3, axis=0), np.arange(faces.size)
    at_vertex = sparse.csr_matrix((np.ones(faces.size), (corner, faces.ravel())))
    own, other = (at_vertex @ at_vertex.T).nonzero()
    directions = unit(normals)
    smooth = (directions[own] * directions[other]).sum(1) > _SMOOTH_COSINE
    sums = [np.bincount(own, axis * smooth) for axis in normals[other].T]
    return unit(np.column_stack(sums)).reshape(-1, 3, 3)
