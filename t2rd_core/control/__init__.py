"""The controller: when a run may move the arm, when it stops, and with what outcome."""
