"""Randomized purge tests."""
