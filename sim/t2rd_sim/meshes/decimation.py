"""Quadric edge collapse (Garland and Heckbert, 1997), many edges at a time.

Vendors' meshes are full of seams, slivers and loose shells, on which fast-simplification stalls or
eats whole links. This one keeps open edges, creases and colour borders, never turns a face over,
and spends one budget on all links according to the error that each face saves.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_OUTLINE_WIDTH_M = 0.002  # an outline holds as firmly as a strip of surface this wide
_CREASE_COSINE = 0.3
_LEAST_TURN_COSINE = 0.2
_LEAST_FACES = 24  # of a link
_CHEAPEST_SHARE = 0.25  # of the edges, which compete in one round
_MATCHING_ROUNDS = 3


class Decimated(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    origins: np.ndarray  # [F]: the index that each face had before


def face_normals(corners_m: np.ndarray) -> np.ndarray:
    """[F, 3], each as long as twice its face's area."""
    return np.cross(corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-30)


def decimate(
    vertices: np.ndarray,
    faces: np.ndarray,
    links: np.ndarray,
    materials: np.ndarray,
    weights: np.ndarray,
    budget: int,
) -> Decimated:
    """`vertices` is x, y, z and then whatever is interpolated. The rest is given for each face."""
    vertices, origins = vertices.copy(), np.arange(len(faces))
    quadrics = _quadrics(vertices[:, :3], faces, materials, weights)
    link_of = np.zeros(len(vertices), int)
    link_of[faces] = links[:, None]
    refused: np.ndarray = np.empty(0, int)
    while len(faces) > budget:
        keys = np.setdiff1d(_edge_keys(faces, len(vertices)), refused)
        edges = np.column_stack(np.divmod(keys, len(vertices)))
        has_spare = np.bincount(links[origins], minlength=links.max() + 1) > _LEAST_FACES
        edges = edges[has_spare[link_of[edges[:, 0]]]]
        if not len(edges):
            break
        merged, costs = _merged(vertices[edges], quadrics[edges].sum(1))
        cheapest = np.argsort(costs, kind="stable")[: int(len(costs) * _CHEAPEST_SHARE) + 1]
        chosen = cheapest[_apart(edges[cheapest], faces, len(vertices))]
        chosen = chosen[: (len(faces) - budget + 1) // 2]
        folds = _folds(vertices, faces, edges[chosen], merged[chosen])
        refused = np.append(refused, edges[chosen[folds]] @ (len(vertices), 1))

        kept, gone = edges[chosen[~folds]].T
        vertices[kept] = merged[chosen[~folds]]
        quadrics[kept] += quadrics[gone]
        renamed = np.arange(len(vertices))
        renamed[gone] = kept
        faces = renamed[faces]
        whole = (faces != np.roll(faces, 1, axis=1)).all(1)
        faces, origins = faces[whole], origins[whole]
        # An edge gets another chance once one of its ends has moved.
        refused = refused[~np.isin(np.divmod(refused, len(vertices)), kept).any(0)]
    return Decimated(vertices, faces, origins)


def _edge_keys(faces: np.ndarray, count: int) -> np.ndarray:
    """[F * 3]: one number for the edge that starts at each corner, whichever way it runs."""
    ends = np.roll(faces, -1, axis=1)
    return (np.minimum(faces, ends) * count + np.maximum(faces, ends)).ravel()


def _quadrics(
    points_m: np.ndarray, faces: np.ndarray, materials: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """[V, 4, 4]: the weighted squared distance from the planes that meet in each vertex."""
    quadrics = np.zeros((len(points_m), 4, 4))

    def add(ends: np.ndarray, normals: np.ndarray, weights: np.ndarray) -> None:
        planes = np.column_stack([normals, -(normals * points_m[ends[:, 0]]).sum(1)])
        each = np.einsum("f,fi,fj->fij", weights, planes, planes)
        for end in ends.T:
            np.add.at(quadrics, end, each)

    normals = face_normals(points_m[faces])
    add(faces, unit(normals), weights * np.linalg.norm(normals, axis=1) / 6)

    _, edge, sharers = np.unique(
        _edge_keys(faces, len(points_m)), return_inverse=True, return_counts=True
    )
    face, normals = np.arange(edge.size) // 3, unit(normals)
    other = (np.bincount(edge, face).astype(int)[edge] - face).clip(0, len(faces) - 1)
    is_crease = (normals[face] * normals[other]).sum(1) < _CREASE_COSINE
    outline = (sharers[edge] != 2) | is_crease | (materials[face] != materials[other])
    ends = np.column_stack([faces.ravel(), np.roll(faces, -1, axis=1).ravel()])[outline]
    along_m, face = points_m[ends[:, 1]] - points_m[ends[:, 0]], face[outline]
    area_m2 = np.linalg.norm(along_m, axis=1) * _OUTLINE_WIDTH_M
    add(ends, unit(np.cross(along_m, normals[face])), weights[face] * area_m2)
    return quadrics


def _merged(ends: np.ndarray, quadrics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best vertex in place of each edge, and its error."""
    start_m, along_m = ends[:, 0, :3], ends[:, 1, :3] - ends[:, 0, :3]
    curvature, slope = quadrics[:, :3, :3], quadrics[:, :3, 3]
    # A slight pull to the edge's middle decides on flat and on straight stretches.
    pull = 1e-4 * np.trace(curvature, axis1=1, axis2=2)[:, None] + 1e-30
    middle_m = start_m + along_m / 2
    matrices = curvature + pull[..., None] * np.eye(3)
    best_m = np.linalg.solve(matrices, (pull * middle_m - slope)[..., None])[..., 0]
    costs = ((np.einsum("eij,ej->ei", curvature, best_m) + 2 * slope) * best_m).sum(1)
    squared_m2 = np.square(along_m).sum(1)
    share = (((best_m - start_m) * along_m).sum(1) / squared_m2.clip(1e-30)).clip(0, 1)[:, None]
    rest = ends[:, 0, 3:] * (1 - share) + ends[:, 1, 3:] * share
    return np.hstack([best_m, rest]), costs + quadrics[:, 3, 3] + 1e-3 * pull[:, 0] * squared_m2


def _apart(edges: np.ndarray, faces: np.ndarray, count: int) -> np.ndarray:
    """The indices of edges of which no two touch one face. Earlier ones are preferred."""
    # Costs vary smoothly, so strict order would leave few winners: it is kept only roughly.
    order = np.arange(len(edges))
    ranks = order * 4 // len(edges) * len(edges) + np.random.default_rng(0).permutation(order)
    chosen, never = [], 4 * len(edges)
    for _ in range(_MATCHING_ROUNDS):
        at_vertex, nearby = np.full((2, count), never)
        np.minimum.at(at_vertex, edges[order].ravel(), ranks[order].repeat(2))
        np.minimum.at(nearby, faces.ravel(), at_vertex[faces].min(1).repeat(3))
        chosen.append(order[nearby[edges[order]].min(1) == ranks[order]])
        taken = np.zeros(count, bool)
        taken[edges[chosen[-1]]] = True
        taken[faces[taken[faces].any(1)]] = True
        order = order[~taken[edges[order]].any(1)]
    return np.sort(np.concatenate(chosen))


def _folds(
    vertices: np.ndarray, faces: np.ndarray, edges: np.ndarray, merged: np.ndarray
) -> np.ndarray:
    """Whether each collapse would turn a neighbouring face over."""
    collapse = np.full(len(vertices), -1)
    collapse[edges] = np.arange(len(edges))[:, None]
    faces = faces[(collapse[faces] >= 0).sum(1) == 1]
    moved_m = vertices[:, :3].copy()
    moved_m[edges] = merged[:, None, :3]
    before, after = (unit(face_normals(m[faces])) for m in (vertices[:, :3], moved_m))
    turned = ((before * after).sum(1) < _LEAST_TURN_COSINE) & before.any(1)
    return np.isin(np.arange(len(edges)), collapse[faces[turned]].max(1))
