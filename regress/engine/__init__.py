"""Runs what a policy orders on worker processes, and stores what comes back."""
