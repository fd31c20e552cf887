"""Rules about how waves and workgroups wait for each other, and about addresses that nothing has set."""
