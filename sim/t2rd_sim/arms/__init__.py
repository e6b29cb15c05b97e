"""The arms that a cell can hold: the Panda, and the user's own."""
