"""Variants times seeds: running them, comparing them and reporting on them."""
