"""Poses, cameras, URDFs and kinematics."""
