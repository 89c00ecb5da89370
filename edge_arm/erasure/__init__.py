"""Plan a purge, execute and verify it, and prevent erased text from being reintroduced."""
