"""The physical cell: an arm at a table, its inverse kinematics and its workspace."""
