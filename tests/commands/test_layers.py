"""No package imports one above it, not even within a function."""

import ast
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from t2rd_core.aliases import MOVED

ROOT = Path(__file__).parents[2]
# From the bottom up. The modules at the top of t2rd_core are listed by their package.
LAYERS = [
    "t2rd_core.runtime", "t2rd_core", "t2rd_core.alignment", "t2rd_core.evaluation",
    "t2rd_core.learning", "t2rd_core.methods", "t2rd_core.adapting", "t2rd_core.studies",
    "t2rd_sim", "t2rd_ros", "t2rd_cli", "t2rd",
]  # fmt: skip
BELOW_ALL = {f"t2rd_core.{name}" for name in "errors files migrations pictures yaml_text".split()}
# A group of settings lies beside its class, but is part of t2rd_core's one name space.
SETTINGS = {
    "t2rd_core.learning.pixel_settings", "t2rd_core.learning.privileged_settings",
    "t2rd_core.learning.sac_settings", "t2rd_core.methods.settings",
}  # fmt: skip
FILES = {
    ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__"): path
    for base in (ROOT, ROOT / "sim")
    for path in base.glob("t2rd*/**/*.py")
}


def height(module):
    if module in BELOW_ALL:
        return -1
    module = "t2rd_core" if module in SETTINGS else module
    return LAYERS.index(max((x for x in LAYERS if f"{module}.".startswith(f"{x}.")), key=len))


def imports_of(path):
    return imports_in(ast.walk(ast.parse(path.read_bytes())))


def imports_in(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (part if part in FILES else node.module for part in parts)


def test_no_module_imports_from_above_or_by_an_old_name():
    pairs = {(m, i) for m, path in FILES.items() for i in imports_of(path) if i.startswith("t2rd")}
    assert len(pairs) > 300
    assert not {(module, old) for module, old in pairs if old in MOVED and old not in FILES}
    assert not {(m, i) for m, i in pairs if i in FILES and height(i) > height(m)}


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("t2rd", "torch mujoco rclpy numpy"), ("t2rd_cli.train", "torch mujoco rclpy gymnasium")],
)
def test_the_way_in_is_light(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(heavy.split()) & set(loaded)


def test_package_xml_has_all_that_the_node_and_the_doctor_import():
    modules, outside = ["t2rd_ros.policy_node", "t2rd_ros.camera_node", "t2rd_cli.doctor"], set()
    for module in modules:  # grows as it is walked
        body = ast.parse(FILES[module].read_bytes()).body
        always = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
        for name in imports_in(always):
            if not name.startswith("t2rd"):
                outside.add(name.partition(".")[0])
            elif name not in modules:
                modules.append(name)
    keys = {item.text for item in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    listed = {key.removeprefix("python3-").removesuffix("-pip") for key in keys}
    needed = {{"cv2": "opencv", "PIL": "pil"}.get(x, x) for x in outside - sys.stdlib_module_names}
    assert {"onnxruntime", "pydantic", "rich", "rclpy"} <= needed <= listed
