"""Torch modules and their losses. No I/O."""
