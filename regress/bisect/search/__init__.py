"""The statistics of a bisect. It works on numbered points and counts, and never builds or runs anything."""
