"""Search: indexing, ranking, feedback scores and the relevance thresholds for recall."""
