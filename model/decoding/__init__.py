"""Beam search, and the decoders that steer it. They know nothing of networks."""
