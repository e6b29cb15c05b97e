"""The source has no import cycles, and what a robot runs stays light."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__"): path
    for base in (ROOT, ROOT / "sim")
    for path in base.glob("t2rd*/**/*.py")
}


def folder_of(module):
    """A module at the top of a package is a layer of its own."""
    is_whole = FILES[module].name == "__init__.py" or module.count(".") == 1
    return module if is_whole else module.rpartition(".")[0]


def nodes_that_run(node):
    """Functions included, but not what only a type checker reads."""
    yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from nodes_that_run(child)


def imports_of(module):
    return set(imports_in(nodes_that_run(ast.parse(FILES[module].read_bytes()))))


def imports_in(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (part if part in FILES else node.module for part in parts)


@pytest.mark.parametrize("unit", [str, folder_of], ids=["modules", "folders"])
def test_no_imports_form_a_cycle(unit):
    order = graphlib.TopologicalSorter()
    for module in FILES:
        order.add(
            unit(module), *{unit(x) for x in imports_of(module) & FILES.keys()} - {unit(module)}
        )
    found = list(order.static_order())
    assert found.index("t2rd_core.errors") < found.index("t2rd.api") < found.index("t2rd")


@pytest.mark.parametrize(
    ("package", "banned"),
    [
        ("t2rd", "t2rd_cli"),
        ("t2rd_core", "t2rd t2rd_cli t2rd_ros t2rd_sim mujoco rclpy"),
        ("t2rd_sim", "t2rd t2rd_cli t2rd_ros rclpy torch"),
        ("t2rd_ros", "t2rd t2rd_cli torch"),
    ],
)
def test_a_package_imports_none_above_it(package, banned):
    modules = [module for module in FILES if module.partition(".")[0] == package]
    imported = {name.partition(".")[0] for module in modules for name in imports_of(module)}
    assert "numpy" in imported and not imported & set(banned.split())


def test_no_folder_is_a_grab_bag():
    sizes = Counter(path.parent for path in FILES.values() if path.name != "__init__.py")
    assert max(sizes.values()) <= 15, sizes.most_common(1)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("t2rd", "torch mujoco rclpy numpy"),
        ("t2rd_core.control.controller", "torch mujoco rclpy"),
        ("t2rd_cli.commands.train", "torch mujoco rclpy gymnasium"),
    ],
)
def test_the_way_in_is_light(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(heavy.split()) & set(loaded)


def test_package_xml_has_all_that_the_node_and_the_doctor_import():
    modules, outside = (
        ["t2rd_ros.policy_node", "t2rd_ros.camera_node", "t2rd_cli.commands.doctor"],
        set(),
    )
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
    needed = {
        {"cv2": "opencv", "PIL": "pil", "ruamel": "ruamel.yaml"}.get(x, x)
        for x in outside - sys.stdlib_module_names
    }
    assert {"onnxruntime", "pydantic", "rich", "rclpy"} <= needed <= listed
