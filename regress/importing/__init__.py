"""`regress import`: result files, saved logs and other databases, each counted once."""
