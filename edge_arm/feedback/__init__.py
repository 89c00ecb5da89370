"""Learning from usage and ratings: memory strength (ARM) and retrieval lessons (GAM-RAG and ERM)."""
