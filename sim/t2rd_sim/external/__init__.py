"""Environments from elsewhere: dm_control and Gymnasium."""
