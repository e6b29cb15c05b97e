"""The work behind the commands, where the core meets the simulator or ROS.

Each workflow takes its options, writes its files, and returns what `--json` prints.
"""
