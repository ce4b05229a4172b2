"""Benchmarks of novrec and its peers, on generated data. See docs/performance.md."""
