"""Exports: folders that hold a model with all that it needs, and its model card."""
