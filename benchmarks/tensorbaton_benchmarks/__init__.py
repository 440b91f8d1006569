"""Benchmarks of the six contracts, as pytest-benchmark cases."""
