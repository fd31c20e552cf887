"""The built-in runners."""
