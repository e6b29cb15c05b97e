"""Fit a policy file to a recording of the real cell. docs/guides/sim-to-real.md has the method."""
