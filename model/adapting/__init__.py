"""What comes before and after a fit: fine-tuning, self-critical training and calibration."""
