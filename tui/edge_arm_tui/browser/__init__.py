"""The memory browser and the overview."""
