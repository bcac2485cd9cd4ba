"""What comes before and after a fit: fine-tuning, the tables for decoding, calibration and the detector."""
