<?xml version="1.0"?>
<package format="3">
  <name>t2rd_ros</name>
  <version>0.2.0</version>
  <description>Camera policies that ignore the scenery: train in MuJoCo, run on ROS 2</description>
  <maintainer email="t2rd@example.org">T2RD maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- What the nodes and `t2rd doctor` need. Where apt's pydantic is 1.x, use scripts/install-robot. -->
  <!-- Saving failed runs also needs pip's mcap, rosbags and zstandard. -->
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>pinocchio</exec_depend>
  <exec_depend>python3-lxml</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-onnxruntime-pip</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend version_gte="2.7">python3-pydantic</exec_depend>
  <exec_depend>python3-rich</exec_depend>
  <exec_depend>python3-ruamel.yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
