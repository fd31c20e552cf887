"""Hazards that the hardware leaves to software: a table for each target, and one engine that applies them."""
