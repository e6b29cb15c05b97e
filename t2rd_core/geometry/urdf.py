"""The one reader and writer of a URDF's links and joints, for training and for the node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from math import inf, nan
from typing import Any

import numpy as np
import pinocchio as pin
from lxml import etree

from t2rd_core.errors import Problem
from t2rd_core.geometry.links import MOST_DEPTH, Joint, Link, check_tree

Element = Any  # lxml's, or the standard library's
_KINDS = ("fixed", "revolute", "continuous", "prismatic", "planar", "floating")
_LARGEST = 1e6
# ROS and MuJoCo read XML with TinyXML-2, which lets these pass, so files in daily use have them.
_HARMLESS = {
    "ERR_HYPHEN_IN_COMMENT",
    "ERR_INVALID_CHAR",
    "ERR_INVALID_ENCODING",
    "ERR_RESERVED_XML_NAME",
    "ERR_NAME_REQUIRED",
    "ERR_ENTITYREF_SEMICOL_MISSING",
    "ERR_LT_IN_ATTRIBUTE",
    "NS_ERR_UNDEFINED_NAMESPACE",
    "WAR_NS_URI",
}


def parse_xml(content: str | bytes) -> Element:
    """Bytes are in the encoding that they declare. Raises ValueError."""
    parser = etree.XMLParser(
        encoding="utf-8" if isinstance(content, str) else None,
        recover=True,
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
    )
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(error.msg or "it is empty") from None
    if root is not None and root.xpath(f"//*[count(ancestor::*) > {MOST_DEPTH}]"):
        raise ValueError(f"its chain of elements is longer than the limit of {MOST_DEPTH}")
    for slip in parser.error_log.filter_from_errors():
        if slip.type_name not in _HARMLESS or root is None:
            raise ValueError(f"line {slip.line}: {slip.message.strip()}")
    if root is None:
        raise ValueError("it is empty")
    for element in root.iter(etree.Element):
        if element.prefix is None and element.tag.startswith("{"):  # ROS ignores `xmlns` too
            element.tag = element.tag.partition("}")[2]
    return root


def is_xacro(robot: Element) -> bool:
    """Expanded files keep xacro's name space, and `$(find ...)` in the tags of other programs."""
    own = (e for tag in ("link", "joint") for part in robot.findall(tag) for e in part.iter())
    has_terms = any("${" in value for element in own for value in element.attrib.values())
    return has_terms or any("xacro" in str(element.tag) for element in robot.iter())


def read_description(urdf: str | bytes) -> dict[str, Link]:
    """The links of a `robot_description`."""
    try:
        robot = parse_xml(urdf)
        if robot.tag != "robot":
            raise ValueError(f"it holds <{robot.tag}>, not <robot>")
        return read_links(robot)
    except ValueError as error:
        raise Problem(f"robot_description is not a readable URDF ({error})") from None


def read_links(robot: Element) -> dict[str, Link]:
    """Raises a ValueError that names the element."""
    links = dict.fromkeys(_names(robot, "link"), Link(None, np.eye(4)))
    for name, joint in zip(_names(robot, "joint"), robot.findall("joint"), strict=True):
        try:
            parent, child = (text_of(part_of(joint, end), "link") for end in ("parent", "child"))
            if missing := [link for link in (parent, child) if link not in links]:
                raise ValueError(f"there is no link {missing[0]}")
            if links[child].parent is not None:
                raise ValueError(f"{child} already hangs on {links[child].parent}")
            links[child] = Link(parent, origin_of(joint), _read_joint(name, joint))
        except ValueError as error:
            raise ValueError(f"the joint {name}: {error}") from None
    check_tree(links)
    return links


def _names(robot: Element, tag: str) -> list[str]:
    names = [text_of(element, "name") for element in robot.findall(tag)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {tag}s are named {twice[0]}")
    return names


def _read_joint(name: str, joint: Element) -> Joint | None:
    if (kind := text_of(joint, "type")) not in _KINDS:
        raise ValueError(f"its type {kind!r} is none of {', '.join(_KINDS)}")
    if kind == "fixed":
        return None
    if kind in ("planar", "floating"):
        return Joint(name, kind, np.array([0.0, 0.0, 1.0]))
    axis = numbers_of(joint.find("axis"), "xyz", 3, "1 0 0")
    axis = axis / length if (length := np.linalg.norm(axis)) > 1e-9 else np.zeros(3)
    limit = joint.find("limit")
    speed = numbers_of(limit, "velocity", 1, "0", inf).item()
    if kind == "continuous":
        kind, lower, upper = "revolute", -inf, inf
    else:
        lower, upper = (numbers_of(limit, key, 1, "0", inf).item() for key in ("lower", "upper"))
    slides, is_driven = kind == "prismatic", joint.find("mimic") is None
    kind = kind if is_driven else "mimic"
    return Joint(name, kind, axis, lower, upper, speed, is_driven, slides)


def origin_of(element: Element) -> np.ndarray:
    """[4, 4]"""
    origin = element.find("origin")
    rpy_rad, xyz_m = (numbers_of(origin, key, 3, "0 0 0") for key in ("rpy", "xyz"))
    return pin.SE3(pin.rpy.rpyToMatrix(rpy_rad), xyz_m).homogeneous


def write_urdf(name: str, links: Mapping[str, Link]) -> str:
    """A URDF with these links and joints, and without shapes or masses."""
    robot = etree.Element("robot", name=name)
    for child, link in links.items():
        etree.SubElement(robot, "link", name=child)
        if link.parent is None:
            continue
        element = etree.SubElement(robot, "joint", name=f"t2rd_{child}", type="fixed")
        etree.SubElement(element, "parent", link=link.parent)
        etree.SubElement(element, "child", link=child)
        xyz_m, rpy_rad = link.placement[:3, 3], pin.rpy.matrixToRpy(link.placement[:3, :3])
        etree.SubElement(element, "origin", xyz=xml_numbers(xyz_m), rpy=xml_numbers(rpy_rad))
        if joint := link.joint:
            is_endless = not joint.slides and not any(joint.finite_range)
            element.attrib.update(
                {"name": joint.name, "type": "continuous" if is_endless else joint.kind}
            )
            etree.SubElement(element, "axis", xyz=xml_numbers(joint.axis))
            lower, upper, speed = map(str, (*joint.finite_range, joint.speed_per_s))
            etree.SubElement(element, "limit", lower=lower, upper=upper, velocity=speed, effort="0")
    return etree.tostring(robot, encoding="unicode", pretty_print=True)


def xml_numbers(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.12g}" for number in numbers)


def numbers_of(
    element: Element | None,
    key: str,
    count: int | tuple[int, int],
    default: str = "",
    largest: float = _LARGEST,
) -> np.ndarray:
    """`count` of them, or either of two counts."""
    if element is None or (default and key not in element.attrib):
        return np.array(default.split(), float)
    text, counts = text_of(element, key), np.atleast_1d(count)
    try:
        numbers = np.array(text.split(), float)
    except ValueError:
        numbers = np.array([nan])
    if len(numbers) not in counts or not (np.abs(numbers) <= largest).all():
        wanted = "a number" if counts[-1] == 1 else f"{counts[-1]} numbers with spaces between"
        hint = ", and with a point for decimals" * ("," in text)
        raise ValueError(f'<{element.tag} {key}="{text[:80]}"> must be {wanted}{hint}')
    return numbers


def text_of(element: Element, key: str) -> str:
    if (text := element.get(key)) is None:
        raise ValueError(f"a <{element.tag}> has no {key}")
    return text


def part_of(element: Element, tag: str) -> Element:
    if (part := element.find(tag)) is None:
        raise ValueError(f"a <{element.tag}> has no <{tag}>")
    return part
