"""Samples in, frames out: one module for each kind of features, and those that compute them."""
