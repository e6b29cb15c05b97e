"""The networks that act, and that a policy file holds."""
