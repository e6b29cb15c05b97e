"""A real camera as the controller knows it: from its frames to the policy's decisions."""
