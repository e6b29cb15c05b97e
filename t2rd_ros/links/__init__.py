"""The policy node's connections to cameras, the arm and the gripper."""
