"""From the cell's state to camera images."""
