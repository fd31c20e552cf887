"""The static rules. Each looks at one kernel and reports findings."""
