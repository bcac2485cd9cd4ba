"""One module a command. Those with nothing to compute never load torch."""
