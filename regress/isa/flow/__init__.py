"""A kernel's control-flow graph, and what holds along its paths: pending operations, EXEC and barriers."""
