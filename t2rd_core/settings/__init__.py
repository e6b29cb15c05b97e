"""The settings of a training: their schema, presets, scenes and registries."""
