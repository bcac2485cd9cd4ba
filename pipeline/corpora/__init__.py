"""Readers of datasets: one for each layout, all yielding the same items."""
