"""What the database says across runs: pooled rates, changes, flakes, and what can be pruned."""
