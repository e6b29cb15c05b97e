"""Learning, running and studying T2RD policies. Imports neither ROS nor the simulator."""
