"""Lets PyTorch and Triton code run on the simulated HIP runtime as it is."""
