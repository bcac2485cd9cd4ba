"""Fetching, verifying and unpacking datasets and tools. `catalogue.download` is the way in."""
