"""The Python side of the simulated HIP runtime in native/hip."""
