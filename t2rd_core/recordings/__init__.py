"""Bags, LeRobot data sets, videos and folders of images, read without ROS."""
