"""Which bytes of LDS each wave touches, and which pairs of accesses can race.

From the bottom up: `ranges` and `values` say what a register may hold; `arithmetic`, `algebra` and `machine` work that
out for an instruction; `slicing`, `loops` and `paths` do so along the kernel's paths; `footprints` and `accesses` turn
addresses into bytes; and `races` finds the pairs that nothing orders.
"""
