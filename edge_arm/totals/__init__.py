"""Sums and counts over amounts in messages and imported transactions."""
