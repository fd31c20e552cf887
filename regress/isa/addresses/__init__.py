"""Which bytes of LDS each wave touches, and which pairs of accesses can race."""
