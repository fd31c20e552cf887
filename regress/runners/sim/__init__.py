"""The `sim` runner, which launches kernels on the simulator."""
