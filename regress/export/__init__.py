"""`export`: writes one stored attempt as a reproducer that needs no regress."""
