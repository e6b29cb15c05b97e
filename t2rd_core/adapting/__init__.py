"""Fit a policy file to a recording of the real cell. docs/adapt.md has the method."""
