"""One module for each layout of datasets."""
