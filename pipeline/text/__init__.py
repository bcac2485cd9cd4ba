"""Captions and tags in, vocabularies and weights out."""
