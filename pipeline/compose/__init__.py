"""Labelled sounds in, captioned scenes out."""
