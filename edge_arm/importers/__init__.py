"""Import files into the store: file discovery, format parsers, batched writes and rollback."""
