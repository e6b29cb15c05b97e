"""How an arm is drawn: from a vendor's meshes to parts that a CPU renders fast enough to train on.

A policy only knows the cell as it was drawn in training, so each way of drawing keeps a number.
"""

DRAWINGS = (1, 2)
DRAWING = 2
FACES = 7000  # of the whole arm
