"""The replay buffer, and the augmented views of its batches."""
