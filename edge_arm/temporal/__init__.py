"""Parse text into a `TimeExpression`: its dates, clock time and recurrence rule."""
