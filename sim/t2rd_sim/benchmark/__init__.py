"""The dm_control tasks and looks on which the papers report."""
