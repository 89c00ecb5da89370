"""The search index: derived from the store, memory-mapped from a snapshot, with an overlay of newer rows."""
