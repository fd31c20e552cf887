"""`bisect git`: lines of commits, their private checkouts, and the builds that are kept."""
