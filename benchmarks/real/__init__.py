"""The policies on real images."""
