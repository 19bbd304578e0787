"""Measurements that `docs/results.md` reports.

Run each from the repository's root, as in `python -m benchmarks.speed.throughput`.
"""
