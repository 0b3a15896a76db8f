"""Learning from experience that has already been collected, and judging a policy by it."""
