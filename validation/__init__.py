"""Checks and benchmarks that need a GPU. See docs/measurements.md."""
