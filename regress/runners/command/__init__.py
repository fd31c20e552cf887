"""The `command` runner, which runs a reproducer or a test program as it is."""
