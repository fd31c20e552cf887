"""Statistics of hits: pure functions from counts to statements."""
