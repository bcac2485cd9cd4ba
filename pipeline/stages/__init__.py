"""The commands that read a dataset: extract, build-vocab and check."""
