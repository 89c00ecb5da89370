"""Model-labeled training data, and the scripts that train the deltas and heads."""
