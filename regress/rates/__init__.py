"""How often does it fail? The policy and summary of run and repeat."""
