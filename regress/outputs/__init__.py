"""What programs print or write, as outcomes and metrics."""
