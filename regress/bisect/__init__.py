"""Finds the commit, toolchain or compiler pass at which a hit rate or a metric changed."""
