"""Labelled images for the keypoint detector."""
