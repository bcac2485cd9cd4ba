"""Artifacts in, captions out."""
