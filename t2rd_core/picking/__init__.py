"""Picking what the user points at: from outlines to a grasp, a place and the way there."""
