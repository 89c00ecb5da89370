"""Question answering and advice: candidate retrieval, reranking and answer extraction."""
