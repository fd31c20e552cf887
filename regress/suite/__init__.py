"""Reads suite files into cases, and makes and judges the data of a kernel launch."""
