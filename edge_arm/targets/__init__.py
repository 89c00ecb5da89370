"""Resolve a description or an exact value to the memories that it refers to."""
