"""Beam search, and what wraps networks for it."""
