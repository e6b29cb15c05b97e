"""A training run: its loop, workers, folder and export."""
