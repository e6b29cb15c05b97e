"""Measure a real cell: its cameras, its table and its tool, from the moving arm or from a sheet."""
