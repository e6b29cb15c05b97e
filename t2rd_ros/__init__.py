"""Thin ROS 2 nodes over `t2rd_core.runtime`."""
