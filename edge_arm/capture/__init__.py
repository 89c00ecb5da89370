"""Convert messages to memories: extraction, deduplication, supersession and undo."""
