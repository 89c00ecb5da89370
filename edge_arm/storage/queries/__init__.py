"""The read queries on the database, one module for each table or view."""
