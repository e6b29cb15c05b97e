"""The policies on path-traced images."""
