"""Reports on the store: memory explanations, statistics and listings."""
