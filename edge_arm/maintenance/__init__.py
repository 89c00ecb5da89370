"""Store maintenance: budget enforcement, eviction, consolidation and re-embedding."""
