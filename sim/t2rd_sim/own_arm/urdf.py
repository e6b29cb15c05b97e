"""Read a URDF's links and joints. Transmissions, ros2_control and Gazebo tags are passed over."""

from __future__ import annotations

from functools import partial
from graphlib import CycleError, TopologicalSorter
from math import inf
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import trimesh
from trimesh.transformations import euler_matrix

from t2rd_core.errors import InputError
from t2rd_sim.own_arm.description import PLAIN_RGB, Colour, Description, Joint, Link, Shape
from t2rd_sim.own_arm.meshes import UnusableMesh, find_mesh, read_mesh


def read_urdf(robot: Element, path: Path) -> Description:
    try:
        links, mimics = _read_links(robot), _read_mimics(robot)
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} is not a valid URDF ({error}); try `check_urdf` on it") from None
    (base,) = (name for name, link in links.items() if link.parent is None)
    mounted = [name for name, link in links.items() if link.parent == base and not link.joint]
    if base == "world" and len(mounted) == 1:
        base = mounted[0]
    name = robot.get("name") or path.stem
    shapes = partial(_read_shapes, robot, path)
    return Description(name, links, base, shapes, partial(_follow, mimics))


def _read_mimics(robot: Element) -> dict[str, tuple[str, float, float]]:
    """Each one's leader, multiplier and offset."""
    return {
        joint.attrib["name"]: (
            mimic.attrib["joint"],
            float(mimic.get("multiplier", 1)),
            float(mimic.get("offset", 0)),
        )
        for joint in robot.findall("joint")
        if (mimic := joint.find("mimic")) is not None
    }


def _follow(
    mimics: dict[str, tuple[str, float, float]], positions: dict[str, float]
) -> dict[str, float]:
    for _ in mimics:  # a leader may itself follow another
        positions = positions | {
            name: factor * positions.get(leader, 0.0) + offset
            for name, (leader, factor, offset) in mimics.items()
        }
    return positions


def _read_links(robot: Element) -> dict[str, Link]:
    links = {link.attrib["name"]: Link(None, np.eye(4)) for link in robot.findall("link")}
    for joint in robot.findall("joint"):
        parent, child = (_part(joint, end).attrib["link"] for end in ("parent", "child"))
        if missing := [name for name in (parent, child) if name not in links]:
            raise ValueError(f"the joint {joint.get('name')} names no link, but {missing[0]}")
        links[child] = Link(parent, _origin(joint), _read_joint(joint))
    try:
        TopologicalSorter({name: [link.parent] for name, link in links.items()}).prepare()
    except CycleError:
        raise ValueError("its joints form a loop") from None
    if len(roots := [name for name, link in links.items() if link.parent is None]) != 1:
        raise ValueError(f"it needs one link without a parent, and has {', '.join(roots) or 0}")
    return links


def _read_joint(joint: Element) -> Joint | None:
    name, kind = joint.attrib["name"], joint.attrib["type"]
    if kind == "fixed":
        return None
    axis = _numbers(joint.find("axis"), "xyz", "1 0 0")
    if not axis.any():
        raise ValueError(f"the axis of {name} has no direction")
    lower, upper, speed = (
        _numbers(joint.find("limit"), key, "0")[0] for key in ("lower", "upper", "velocity")
    )
    if kind == "continuous":
        kind, lower, upper = "revolute", -inf, inf
    slides, is_driven = kind == "prismatic", joint.find("mimic") is None
    axis /= np.linalg.norm(axis)
    return Joint(name, kind if is_driven else "mimic", axis, lower, upper, speed, is_driven, slides)


def _read_shapes(robot: Element, path: Path) -> tuple[dict[str, list[Shape]], list[str]]:
    colours = {
        material.get("name"): tuple(_numbers(colour, "rgba", "")[:3])
        for material in robot.iter("material")
        if (colour := material.find("color")) is not None
    }
    shapes, notices = {}, []
    for link in robot.findall("link"):
        name, visuals = link.attrib["name"], link.findall("visual")
        material = link.find("visual/material")
        shapes[name], problem = _shapes_of(visuals, colours, PLAIN_RGB, path)
        if problem or not visuals:
            rgb = PLAIN_RGB if material is None else colours.get(material.get("name"), PLAIN_RGB)
            solids, second_problem = _shapes_of(link.findall("collision"), {}, rgb, path)
            shapes[name] = solids or shapes[name]
            if problem or second_problem:
                instead = "drawing its collision shape" if solids else "leaving that shape out"
                notices.append(f"{name}: {problem or second_problem}; {instead}.")
    return shapes, notices


def _shapes_of(
    elements: list[Element], colours: dict[str | None, Colour], usual_rgb: Colour, path: Path
) -> tuple[list[Shape], str | None]:
    """Those that can be drawn, and what is wrong with one that cannot."""
    shapes, problem = [], None
    for element in elements:
        material = element.find("material")
        rgb = usual_rgb if material is None else colours.get(material.get("name"), usual_rgb)
        try:
            (geometry,) = _part(element, "geometry")
            parts, origin = _geometry(geometry, rgb, path), _origin(element)
        except (UnusableMesh, ValueError, KeyError) as error:
            problem = str(error)
        else:
            shapes += [part.moved(origin) for part in parts]
    return shapes, problem


def _geometry(element: Element, rgb: Colour, path: Path) -> list[Shape]:
    if element.tag == "mesh":
        scale = _numbers(element, "scale", "1 1 1")
        parts = read_mesh(find_mesh(element.attrib["filename"], path), rgb)
        return [part.moved(np.diag([*scale * np.ones(3), 1])) for part in parts]
    if element.tag == "box":
        return [Shape(trimesh.creation.box(_numbers(element, "size", "")), rgb)]
    if element.tag not in ("sphere", "cylinder", "capsule"):
        raise ValueError(f"its shape, {element.tag}, is unknown")
    radius_m = float(element.attrib["radius"])
    if element.tag == "sphere":
        return [Shape(trimesh.creation.icosphere(1, radius_m), rgb)]
    return [Shape(trimesh.creation.cylinder(radius_m, float(element.attrib["length"]), 16), rgb)]


def _origin(element: Element) -> np.ndarray:
    origin = element.find("origin")
    roll, pitch, yaw = _numbers(origin, "rpy", "0 0 0")
    pose = euler_matrix(roll, pitch, yaw, "sxyz")
    pose[:3, 3] = _numbers(origin, "xyz", "0 0 0")
    return pose


def _numbers(element: Element | None, key: str, default: str) -> np.ndarray:
    text = default if element is None else element.get(key, default)
    return np.array(text.split(), float)


def _part(element: Element, tag: str) -> Element:
    if (part := element.find(tag)) is None:
        raise ValueError(f"{element.get('name', element.tag)} has no {tag}")
    return part
