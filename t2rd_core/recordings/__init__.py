"""Bags, videos and folders of images, read and written without ROS."""
