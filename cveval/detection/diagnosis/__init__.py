"""What a match table says of a detector: its errors, thresholds and calibration."""
