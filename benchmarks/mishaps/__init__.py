"""Benches that are built wrongly, and sensors that fail."""
