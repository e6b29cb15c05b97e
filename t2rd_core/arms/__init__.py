"""A real arm as the controller knows it: its settings, its readings and its drivers."""
