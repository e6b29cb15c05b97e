"""The ROS 2 node: its speed, its outcomes and its checks of images."""
