"""The chat model's session, its prompt, and the grounding check on its output."""
