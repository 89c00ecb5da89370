"""Pure scoring functions: strength (ARM), gain (GAM-RAG), search keys (ERM) and eviction order."""
