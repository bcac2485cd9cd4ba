"""Presets, sampling, the training loop and its checkpoints."""
