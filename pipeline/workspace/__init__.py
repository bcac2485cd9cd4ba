"""The datasets of an artifacts folder: what they list, and what is stale."""
