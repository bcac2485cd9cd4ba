"""Beam search and CTC. They know nothing of networks."""
