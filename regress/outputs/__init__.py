"""Turns what programs print or write into outcomes and metrics."""
