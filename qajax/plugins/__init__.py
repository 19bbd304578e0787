"""Imports and registers users' own code, and fingerprints it."""
