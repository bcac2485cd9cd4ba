"""A module for each layout of datasets, with `recognise` and `read`. `reading.LAYOUTS` gives their order."""
