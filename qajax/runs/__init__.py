"""Trains a recipe into a run folder, and resumes interrupted runs."""
