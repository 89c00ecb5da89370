"""Language understanding: the message parser, and the cross-encoders that score pairs of texts."""
