"""The hook specifications and the plugin manager."""
