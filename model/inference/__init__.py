"""Model files, exports, and the captioner that runs them."""
