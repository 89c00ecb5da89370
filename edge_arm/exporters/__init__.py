"""Write memories, person pages and the agenda to files."""
