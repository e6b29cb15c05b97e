"""Measurements of exported policies."""
