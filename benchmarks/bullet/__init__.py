"""The policies in PyBullet."""
