"""The artifacts on disk. Nothing else imports h5py."""
