"""Array helpers, argument validation and parallel execution."""
