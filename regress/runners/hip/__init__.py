"""The `hip` runner, which launches kernels on a GPU, and the discovery of GPUs."""
