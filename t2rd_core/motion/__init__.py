"""From desired velocities to limited commands, with the guards against contact."""
