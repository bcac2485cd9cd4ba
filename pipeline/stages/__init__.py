"""The commands that read a dataset, and the one that makes the demo's."""
