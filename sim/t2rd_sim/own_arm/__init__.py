"""The user's own arm: from a URDF or an MJCF file to a chain that the cell can simulate."""
