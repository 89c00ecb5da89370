"""Intent handlers, one module per intent group. Each handler returns the reply text and its evidence."""
