"""Learns fields from labels, and judges the result on documents that were left out."""
