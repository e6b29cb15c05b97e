"""A six-joint arm with a gripper, in a package laid out as vendors do it."""

import numpy as np
import trimesh

JOINTS = ("pan", "lift", "elbow", "wrist 1", "wrist_2", "roll")
BLUE = (0.1, 0.3, 0.9)
# Each joint's place in its parent, its axis, and the length of the link that it moves.
_CHAIN = (
    ("0 0 0.1", "0 0 1", 0.06),
    ("0 0 0.06", "0 1 0", 0.45),
    ("0 0 0.45", "0 1 0", 0.42),
    ("0 0 0.42", "0 1 0", 0.08),
    ("0 0 0.08", "1 0 0", 0.06),
    ("0 0 0.06", "0 0 1", 0.04),
)
_DAE = """<?xml version="1.0"?>
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit name="millimetre" meter="0.001"/><up_axis>Y_UP</up_axis></asset>
<library_effects><effect id="e"><profile_COMMON><technique sid="t"><phong>
<diffuse><color>{rgb} 1</color></diffuse></phong></technique></profile_COMMON></effect>
</library_effects>
<library_materials><material id="m"><instance_effect url="#e"/></material></library_materials>
<library_geometries><geometry id="g"><mesh>
<source id="p"><float_array id="a" count="24">{corners}</float_array><technique_common>
<accessor source="#a" count="8" stride="3"><param name="X" type="float"/>
<param name="Y" type="float"/><param name="Z" type="float"/></accessor></technique_common></source>
<vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
<triangles count="12" material="m"><input semantic="VERTEX" source="#v" offset="0"/><p>{faces}</p>
</triangles></mesh></geometry></library_geometries>
<library_visual_scenes><visual_scene id="s"><node id="n"><instance_geometry url="#g">
<bind_material><technique_common><instance_material symbol="m" target="#m"/></technique_common>
</bind_material></instance_geometry></node></visual_scene></library_visual_scenes>
<scene><instance_visual_scene url="#s"/></scene></COLLADA>"""


def _words(numbers):
    return " ".join(map(str, np.ravel(numbers)))


def _finger(side, extra):
    return f"""
  <link name="finger{side}"><visual><origin xyz="0 0 0.04"/>
    <geometry><box size="0.02 0.01 0.08"/></geometry></visual></link>
  <joint name="slide{side}" type="prismatic"><parent link="tool0"/><child link="finger{side}"/>
    <origin xyz="0 {side * 0.01} 0"/><axis xyz="0 {side} 0"/>
    <limit lower="0" upper="0.04" velocity="0.1" effort="9"/>{extra}</joint>"""


def write_urdf(folder):
    """Visuals are blue DAE files in millimetres, and collision shapes are STL files."""
    package, parts = folder / "six_description", []
    for name in ("meshes", "urdf"):
        (package / name).mkdir(parents=True)
    for n, (name, (xyz, axis, length_m)) in enumerate(zip(JOINTS, _CHAIN, strict=True), start=1):
        box = trimesh.creation.box(bounds=[(-0.035, -0.035, 0), (0.035, 0.035, length_m)])
        box.export(package / f"meshes/link {n}.stl")
        numbers = {"rgb": BLUE, "corners": box.vertices * 1000, "faces": box.faces}
        dae = _DAE.format(**{key: _words(value) for key, value in numbers.items()})
        (package / f"meshes/link {n}.dae").write_text(dae)
        mesh = f'<geometry><mesh filename="package://six_description/meshes/link {n}'
        parts.append(f"""
  <link name="link{n}"><visual>{mesh}.dae"/></geometry></visual>
    <collision>{mesh}.stl"/></geometry></collision></link>
  <joint name="{name}" type="{"continuous" if name == "roll" else "revolute"}">
    <parent link="link{n - 1}"/><child link="link{n}"/><origin xyz="{xyz}"/><axis xyz="{axis}"/>
    <limit lower="-2.9" upper="2.9" velocity="3" effort="50"/></joint>""")
    path = package / "urdf/six.urdf"
    path.write_text(f"""<?xml version="1.0"?>
<robot name="six" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <link name="world"/><link name="link0"/><link name="tool0"/>
  <joint name="mount" type="fixed"><parent link="world"/><child link="link0"/>
    <origin xyz="2 1 0.7" rpy="0 0 1"/></joint>{"".join(parts)}
  <joint name="flange" type="fixed"><parent link="link6"/><child link="tool0"/>
    <origin xyz="0 0 0.04" rpy="0 0 0.5"/></joint>
  {_finger(1, "")}{_finger(-1, '<mimic joint="slide1"/>')}
  <ros2_control name="six" type="system"><hardware><plugin>mock_components/GenericSystem</plugin>
    <param name="file">$(find six_description)/x.yaml</param></hardware>
    <joint name="pan"><command_interface name="position"/></joint></ros2_control>
</robot>""")
    return path


def write_mjcf(folder):
    """The same chain. Its elbow is drawn at its `ref`, and its base lacks a mesh."""
    body = '<site name="tool0" pos="0 0 0.04" euler="0 0 0.5"/>'
    for name, (xyz, axis, length_m) in reversed(list(zip(JOINTS, _CHAIN, strict=True))):
        bent = ('euler="0 0.4 0"', 'ref="0.4"') if name == "elbow" else ("", "")
        body = f"""<body pos="{xyz}" {bent[0]}>
          <joint name="{name}" axis="{axis}" range="-2.9 2.9" {bent[1]}/>
          <geom type="capsule" size="0.03" fromto="0 0 0 0 0 {length_m}"/>{body}</body>"""
    path = folder / "six.xml"
    path.write_text(f"""<mujoco model="six"><compiler angle="radian"/>
      <asset><mesh name="lost" file="lost.stl"/></asset>
      <worldbody><geom type="plane" size="1 1 1"/>
        <body><geom type="mesh" mesh="lost"/>{body}</body></worldbody></mujoco>""")
    return path


def chain_urdf(joints, visual=""):
    """From each joint's place, axis and limits. The last link is `tool0`."""
    links = [*(f"link{n}" for n in range(len(joints))), "tool0"]
    parts = [f'<link name="{name}">{visual}</link>' for name in links]
    for n, (xyz, axis, lower, upper) in enumerate(joints):
        parts.append(f"""<joint name="j{n + 1}" type="revolute">
          <parent link="{links[n]}"/><child link="{links[n + 1]}"/>
          <origin xyz="{xyz}"/><axis xyz="{axis}"/>
          <limit lower="{lower}" upper="{upper}" velocity="3" effort="50"/></joint>""")
    return f'<robot name="chain">{"".join(parts)}</robot>'


def six_joints(lower=-2.9, upper=2.9):
    return [(xyz, axis, lower, upper) for xyz, axis, _ in _CHAIN]


def edit(path, *pairs):
    for old, new in pairs:
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
    return str(path)


def drawn_in_hand_m(cell, prefix):
    """The corners of the geoms whose names begin so."""
    model, data, hand, points_m = cell.model, cell.data, cell.data.body("hand"), []
    for geom in map(model.geom, range(model.ngeom)):
        if geom.name.startswith(prefix):
            mesh, placed = model.mesh(geom.dataid[0]), data.geom(geom.id)
            own_m = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            points_m.append(own_m @ placed.xmat.reshape(3, 3).T + placed.xpos)
    return (np.vstack(points_m) - hand.xpos) @ hand.xmat.reshape(3, 3)
