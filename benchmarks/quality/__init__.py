"""Measures F1, abstention and calibration on real data."""
