"""Computes scores, intervals, thresholds and calibrations, without importing JAX."""
