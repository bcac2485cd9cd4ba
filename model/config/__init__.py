"""Every setting of a run, and the presets. Nothing here imports torch."""
