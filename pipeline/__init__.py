"""Files in, HDF5 artifacts out."""
