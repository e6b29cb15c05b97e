"""Networks, SAC, replay, the training loop and the export."""
