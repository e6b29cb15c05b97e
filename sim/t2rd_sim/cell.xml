<!-- The world frame is the arm's base frame, lowered or raised to the table top.
     model.py sizes the table, and adds the arm, the task and the cameras. -->
<mujoco model="t2rd_cell">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <statistic extent="1"/>
  <visual>
    <quality offsamples="0" shadowsize="256" numslices="16" numstacks="4" numquads="1"/>
    <!-- It gives the ambient light: the sun's own would be missing in its shadows. -->
    <headlight diffuse="0 0 0" specular="0 0 0"/>
    <map znear="0.05" zfar="8" shadowclip="0.8"/>
  </visual>
  <default>
    <geom contype="0" conaffinity="0"/>
    <material specular="0"/>
    <default class="arm"><geom type="mesh" material="arm"/></default>
    <default class="servo"><position/></default>
    <default class="solid">
      <geom contype="1" conaffinity="1" friction="0.4" solref="0.01 1" solimp="0.98 0.999 0.001"/>
      <!-- Pads touch what is solid, and not each other. -->
      <default class="pad"><geom type="box" conaffinity="0" density="0" friction="1" condim="4"/></default>
    </default>
  </default>
  <asset>
    <material name="arm" rgba="0.9 0.9 0.9 1"/>
  </asset>
  <worldbody>
    <light name="sun" type="directional" pos="0.45 0 1.5" dir="0 0 -1" specular="0 0 0"/>
    <geom name="table" class="solid" type="plane" size="1 1 2"/>
    <geom name="floor" type="plane" pos="-0.3 0 -0.75" size="1.4 2.2 5"/>
    <geom name="wall" type="plane" pos="-1.5 0 0.25" size="2.2 1 5" xyaxes="0 1 0 0 0 1"/>
    <!-- The rest of the room, for cameras that face another way than ours. -->
    <geom name="floor 2" type="plane" pos="2.5 0 -0.75" size="1.4 2.2 5"/>
    <geom name="wall 2" type="plane" pos="3.9 0 0.25" size="2.2 1 5" xyaxes="0 -1 0 0 0 1"/>
    <geom name="wall 3" type="plane" pos="1.2 2.2 0.25" size="2.7 1 6" xyaxes="1 0 0 0 0 1"/>
    <geom name="wall 4" type="plane" pos="1.2 -2.2 0.25" size="2.7 1 6" xyaxes="-1 0 0 0 0 1"/>
  </worldbody>
</mujoco>
