"""The `isa` runner, which checks machine code without running it."""
