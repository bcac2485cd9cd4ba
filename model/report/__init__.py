"""One offline HTML page about some runs. Torch is loaded only if a split has yet to be decoded."""
