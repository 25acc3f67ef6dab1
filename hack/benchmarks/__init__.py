"""Benchmarks. They report ratios from one run, and are no tests: nothing here passes or fails on a time."""
