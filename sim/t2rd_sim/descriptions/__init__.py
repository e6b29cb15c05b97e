"""Readers of the user's URDF and MJCF files."""
