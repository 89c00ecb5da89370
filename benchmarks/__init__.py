"""Benchmarks. Run each module with `python -m benchmarks.NAME`; docs/benchmarks.md records the results."""
