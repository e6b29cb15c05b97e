"""How well the cameras are found."""
