"""Runs the points that the search asks for, and turns their attempts into counts."""
