"""Parse CSV and TSV tables, including bank statements."""
