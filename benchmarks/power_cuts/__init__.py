"""Simulated power failures. This package depends on the product's public API and its two directory names."""
