"""Random search over settings."""
