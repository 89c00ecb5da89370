"""The chat model backend and its prompt template."""
