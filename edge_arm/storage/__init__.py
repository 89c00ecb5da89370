"""Persistence in a DuckDB file: locking, queries, backups, crash recovery and byte-level scans."""
