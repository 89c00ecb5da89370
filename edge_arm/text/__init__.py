"""Text processing: words, statements, names and identifiers. The rules are for English; other text is preserved."""
