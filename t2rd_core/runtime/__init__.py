"""The policy file, and the images and limits that it is trained and run with. Needs no torch."""
