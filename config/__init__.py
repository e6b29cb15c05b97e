"""The arm presets."""
