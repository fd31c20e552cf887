"""Find, identify and download compilers; compile kernels and cache the artifacts."""
