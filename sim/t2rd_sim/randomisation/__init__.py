"""Domain randomisation, and the looks that policies are tested on."""
