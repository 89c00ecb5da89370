"""References between the rows of a store, and the single code path for deleting memories."""
