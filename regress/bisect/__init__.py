"""Which change did it? One search, and the histories that it searches."""
